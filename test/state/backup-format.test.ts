import fc from 'fast-check'
import { expect, test } from 'vitest'
import { packBySize } from '../../src/state/backup-format.ts'

test('packing keeps every item in order, and overfills only with a single item', () => {
  fc.assert(
    fc.property(fc.array(fc.nat(120)), (weights) => {
      const groups = packBySize(weights, (weight) => weight, 100)
      expect(groups.flat()).toEqual(weights)
      for (const group of groups)
        expect(group.length === 1 || group.reduce((sum, weight) => sum + weight) <= 100).toBe(true)
    }),
  )
})
