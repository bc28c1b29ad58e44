import { listOf } from '../../../util/text.ts'
import { type ChangeRule, eachRelease } from '../rule.ts'

export const valueIgnored: ChangeRule = {
  id: 'value-ignored',
  needsCluster: true,
  check: eachRelease(({ ignoredValues = [] }) => {
    if (ignoredValues.length === 0) return undefined
    const keys = ignoredValues.map(({ key, nearest }) => (nearest ? `${key} (now perhaps ${nearest})` : key))
    return {
      severity: 'warning',
      message: `The helmfile sets ${listOf(keys, Infinity)}, which the old chart knew and the new one ${ignoredValues.every((it) => it.isConfirmed) ? 'ignores' : 'seems to ignore'}`,
      fix: "Move each to its new key, going by the chart's upgrade notes, or take it out of the values.",
    }
  }),
}
