import { SYNC_OPTIONS_ANNOTATION } from '../../../clients/argocd/apply-mode.ts'
import { namespacedName } from '../../../objects/object.ts'
import { isFollowed } from '../../sources/argocd/unit.ts'
import { lastAppliedTooLong } from '../manifest/last-applied-too-long.ts'
import { subjectsOf } from '../manifest/support/subject.ts'
import { type ChangeRule, eachChange } from '../rule.ts'

/** The rule of `check`, for what Argo CD is about to apply client-side. */
export const lastAppliedOfApplication: ChangeRule = {
  id: lastAppliedTooLong.id,
  needsCluster: true,
  check: eachChange(({ desired, before, action }) => {
    const unit = desired?.unit
    if (!desired || !isFollowed(unit) || unit.applier.modeOf(desired, before?.metadata) !== 'client-side')
      return undefined
    return subjectsOf([desired], { applier: 'kubectl' })
      .flatMap((subject) => lastAppliedTooLong.check(subject))
      .map(({ severity, message }) => ({
        severity,
        message,
        fix: `Have Argo CD apply it server-side. Add ServerSideApply=true to the syncOptions of Application ${namespacedName(unit)}, or to the annotation ${SYNC_OPTIONS_ANNOTATION} in its manifest.`,
        // Its Application may be stuck on it already, and this change be for something else.
        isAcceptable: action === 'none',
      }))
  }),
}
