import { listOf } from '../../../util/text.ts'
import { type ChangeRule, eachRelease } from '../rule.ts'

export const dropsStoredValue: ChangeRule = {
  id: 'drops-stored-value',
  needsCluster: true,
  check: eachRelease(({ outsideRevision, droppedValues = [], declaration }) => {
    if (!outsideRevision || droppedValues.length === 0) return undefined
    const asksInVain = declaration?.flags.some(({ name }) => /^--(reset-then-)?reuse-values$/.test(name))
    return {
      severity: 'warning',
      message: `Its revision ${outsideRevision.number}, which shipstep did not make, stores ${listOf(droppedValues, 10)}. The helmfile does not set that, so the sync drops it`,
      fix: asksInVain
        ? "--reuse-values among Helm's arguments does nothing, since helmfile passes --reset-values. Set helmDefaults.reuseValues, or put the values in the helmfile."
        : 'Put each value that is to stay in the helmfile. `helm get values` shows them.',
    }
  }),
}
