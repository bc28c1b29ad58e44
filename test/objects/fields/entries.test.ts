import fc from 'fast-check'
import { expect, test } from 'vitest'
import { withApiVersion } from '../../../src/objects/fields/entries.ts'
import { entryKey, ownedFields } from '../../../src/objects/fields/managers.ts'

const entry = fc.record({
  manager: fc.constantFrom('helm', 'operator'),
  operation: fc.constantFrom('Apply', 'Update'),
  apiVersion: fc.constantFrom('g/v1alpha1', 'g/v1beta1', 'g/v1'),
  fieldsV1: fc.dictionary(fc.constantFrom('f:a', 'f:b', 'f:c'), fc.constant({}), { minKeys: 1 }),
})
const ownership = (entries) =>
  new Set(
    entries.flatMap((it) => ownedFields(it).paths.map((path) => `${it.manager} ${it.operation} ${path}`)),
  )

test('moving entries out of a dropped version keeps every owner, in one entry each', () => {
  fc.assert(
    fc.property(fc.array(entry), (entries) => {
      const moved = withApiVersion(entries, ['g/v1alpha1'], 'g/v1')
      expect(ownership(moved)).toEqual(ownership(entries))
      expect(moved.map(({ apiVersion }) => apiVersion)).not.toContain('g/v1alpha1')
      expect(new Set(moved.map(entryKey)).size).toBe(moved.length)
    }),
  )
})
