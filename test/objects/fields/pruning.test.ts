import fc from 'fast-check'
import { expect, test } from 'vitest'
import { FieldSet } from '../../../src/objects/fields/field-set.ts'
import { predictPruning, prunedPointers, retainedFieldsBelow } from '../../../src/objects/fields/pruning.ts'

const entry = (manager, ...paths) => ({
  manager,
  operation: 'Update',
  apiVersion: 'v1',
  fieldsV1: new FieldSet(paths).toFieldsV1(),
})
const foresee = (entries, manifest, kept = []) =>
  predictPruning(entries, { manager: 'helm', manifest, managersToTakeOver: ['helm', 'script'], kept })

test('a struct stays for as long as anybody keeps a field in it', () => {
  const field = (...names) => ['spec', ...names].map((name) => `f:${name}`)
  const object = { spec: { probe: { port: 80, period: 5, delay: 1 }, other: { a: 1 }, set: 1 } }
  const entries = [
    entry('helm', field('probe'), field('probe', 'port'), field('other'), field('other', 'a'), field('set')),
    entry('script', field('probe', 'delay')),
    entry('editor', field('probe', 'period')),
  ]
  const pruning = foresee(entries, { spec: { set: 2 } }, ['.spec.probe.delay'])
  expect(prunedPointers(object, pruning)).toEqual(['/spec/probe/port', '/spec/other/a', '/spec/other'])
  expect(retainedFieldsBelow(pruning, ['spec.probe'])).toEqual([
    { manager: 'shipstep-kept', paths: ['.spec.probe.delay'] },
    { manager: 'editor', paths: ['.spec.probe.period'] },
  ])
  expect(retainedFieldsBelow(pruning, ['spec.pro'])).toEqual([])
})

test('removing the pointers in order leaves just the list items that the manifest has', () => {
  const names = Array.from({ length: 25 }, (_, index) => `n${index}`)
  const listOf = (chosen) => ({ items: chosen.map((name) => ({ name })) })
  const item = (name) => ['f:items', `k:${JSON.stringify({ name })}`]
  fc.assert(
    fc.property(fc.subarray(names), (wanted) => {
      const live = listOf(names)
      const entries = [entry('helm', ...names.map(item)), entry('editor', [...item('n3'), 'f:extra'])]
      for (const pointer of prunedPointers(live, foresee(entries, listOf(wanted))))
        live.items.splice(Number(pointer.split('/')[2]), 1)
      expect(live).toEqual(listOf(wanted))
    }),
  )
})
