import { STEP_MANAGER } from '../../objects/fields/managers.ts'
import { helmOwnerMetadata } from '../../objects/helm-metadata.ts'
import { namespacedName } from '../../objects/object.ts'
import { asKept, canBeKept, keep, needsPolicy, setKeepPolicy } from './keep.ts'
import { changing, needOn, type RemedyAction, resourceOfSubject } from './remedy.ts'

export const adopt: RemedyAction = {
  actsOn: (change) => canBeKept(change) || change.foreignOwner !== undefined,
  describe(subject) {
    const heir = subject.change?.desired?.unit
    // Its new release is not in this run.
    return heir ? `goes to release ${namespacedName(heir)} without being deleted` : keep.describe(subject)
  },
  foresee: changing((change) => ({ ...asKept(change), foreignOwner: undefined, isAdopted: true })),
  needs: (subject) => [needOn(subject, 'patch')],
  before: (subject) => [
    ...(subject.change?.drop ? keep.before(subject) : []),
    ...(subject.change?.desired ? [subject.change.desired.unit] : []),
  ],
  async carryOut(subject, run) {
    const { desired, foreignOwner } = subject.change ?? {}
    // Its old release may let go of it only in a later run, or under plain helmfile.
    if (needsPolicy(subject.change) || foreignOwner?.isStillWanted) await setKeepPolicy(subject, run)
    // As a step's edit, so that the next sync gives these fields back to Helm.
    if (desired?.origin === 'template')
      await run.session.kube.patch(
        resourceOfSubject(subject),
        subject.id,
        { metadata: helmOwnerMetadata(desired.unit) },
        STEP_MANAGER,
      )
  },
}
