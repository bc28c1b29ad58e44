import { SYNC_OPTIONS_ANNOTATION } from '../../../clients/argocd/apply-mode.ts'
import { namespacedName } from '../../../objects/object.ts'
import { isApplicationUnit } from '../../sources/argocd/unit.ts'
import { lastAppliedTooLong } from '../manifest/last-applied-too-long.ts'
import { asApplied } from '../manifest/support/rule.ts'
import { type ChangeRule, eachChange } from '../rule.ts'

/** Applies the manifest rule of this id to what Argo CD is about to apply client-side. */
export const lastAppliedOfApplication: ChangeRule = {
  id: lastAppliedTooLong.id,
  needsCluster: true,
  check: eachChange(({ desired, before, action }) => {
    const unit = desired?.unit
    if (
      !desired ||
      !isApplicationUnit(unit) ||
      unit.applier.modeOf(desired, before?.metadata) !== 'client-side'
    )
      return undefined
    return asApplied([desired], { applier: 'kubectl' })
      .flatMap((subject) => lastAppliedTooLong.check(subject))
      .map(({ severity, message }) => ({
        severity,
        message,
        fix: `Have Argo CD apply it server-side. Add ServerSideApply=true to the syncOptions of Application ${namespacedName(unit)}, or to the annotation ${SYNC_OPTIONS_ANNOTATION} in its manifest.`,
        // An unchanged object can be accepted: its Application may be stuck on it already, and this run be about
        // something else.
        isAcceptable: action === 'none',
      }))
  }),
}
