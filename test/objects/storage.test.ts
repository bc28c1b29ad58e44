import fc from 'fast-check'
import { expect, test } from 'vitest'
import { claimsScaledAway, ordinalsOf } from '../../src/objects/storage.ts'
import { shrinkingSet } from '../support/objects.ts'

const range = fc.record({ start: fc.nat(4), replicas: fc.nat(4) })
const setOf = ({ start, replicas }) => {
  const set = shrinkingSet('q', replicas)
  return { ...set, spec: { ...set.spec, ordinals: { start } } }
}
const claimsOf = ({ start, replicas }) =>
  Array.from({ length: replicas }, (_, index) => `data-q-${start + index}`)

test('a StatefulSet sheds the claims of the ordinals that it no longer has, unless it retains them', () => {
  fc.assert(
    fc.property(range, range, (old, next) => {
      const [before, after] = [setOf(old), setOf(next)]
      expect(claimsScaledAway(after, ordinalsOf(before))).toEqual(
        claimsOf(old).filter((it) => !claimsOf(next).includes(it)),
      )
      after.spec.persistentVolumeClaimRetentionPolicy = { whenDeleted: 'Delete' }
      expect(claimsScaledAway(after, ordinalsOf(before))).toEqual([])
    }),
  )
})
