import fc from 'fast-check'
import { expect, test } from 'vitest'
import { withPrerequisitesFirst } from '../../src/util/lists.ts'

const items = fc.uniqueArray(fc.integer({ min: 1, max: 40 }))

test('each item comes after all that it needs', () => {
  const needs = (item, other) => item !== other && item % other === 0
  fc.assert(
    fc.property(items, (given) => {
      const ordered = withPrerequisitesFirst(given, needs)
      expect(ordered.toSorted()).toEqual(given.toSorted())
      for (const [index, item] of ordered.entries())
        expect(ordered.slice(index).filter((later) => needs(item, later))).toEqual([])
    }),
  )
})

test('items that need nothing keep their order, and a cycle loses none', () => {
  fc.assert(
    fc.property(items, (given) => {
      expect(withPrerequisitesFirst(given, () => false)).toEqual(given)
      expect(withPrerequisitesFirst(given, () => true).toSorted()).toEqual(given.toSorted())
    }),
  )
})
