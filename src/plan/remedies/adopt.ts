import { STEP_MANAGER } from '../../objects/fields/managers.ts'
import { helmOwnerMetadata } from '../../objects/helm-metadata.ts'
import { namespacedName } from '../../objects/object.ts'
import { canBeKept } from '../model/change.ts'
import { asKept, keep, needsPolicy, setKeepPolicy } from './keep.ts'
import { accessToSubject, type RemedyAction, resourceOfSubject, updatingChange } from './remedy.ts'

export const adopt: RemedyAction = {
  actsOn: (change) => canBeKept(change) || change.foreignOwner !== undefined,
  describe(subject) {
    const heir = subject.change?.desired?.unit
    // Without a new release in this run, the object is only kept.
    return heir ? `goes to release ${namespacedName(heir)} without being deleted` : keep.describe(subject)
  },
  predict: updatingChange((change) => ({ ...asKept(change), foreignOwner: undefined, isAdopted: true })),
  requiredAccess: (subject) => [accessToSubject(subject, 'patch')],
  runsBefore: (subject) => [
    ...(subject.change?.removal ? keep.runsBefore(subject) : []),
    ...(subject.change?.desired ? [subject.change.desired.unit] : []),
  ],
  async carryOut(subject, run) {
    const { desired, foreignOwner } = subject.change ?? {}
    // Set the keep policy even if the old release still has the object, since it may drop it in a later run or under
    // plain helmfile.
    if (needsPolicy(subject.change) || foreignOwner?.isStillWanted) await setKeepPolicy(subject, run)
    // Write Helm's ownership metadata as a step's edit, so that the next sync hands those fields to Helm.
    if (desired?.origin === 'template')
      await run.session.kube.patch(
        resourceOfSubject(subject),
        subject.id,
        { metadata: helmOwnerMetadata(desired.unit) },
        STEP_MANAGER,
      )
  },
}
