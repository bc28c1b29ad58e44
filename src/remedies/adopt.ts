import { STEP } from '../fields/managers.ts'
import { labelOf } from '../helmfile/state.ts'
import { marksOf } from '../objects/helm-marks.ts'
import { asKept, keepFromDeletion } from './keep.ts'
import type { RemedyAction } from './remedy.ts'
import { changing, needOn, resourceOfSubject } from './remedy.ts'

export const adopt: RemedyAction = {
  describe: ({ change }) =>
    `goes to release ${change?.desired && labelOf(change.desired.release)} without being deleted`,
  foresee: changing((change) => ({ ...asKept(change), stranger: undefined })),
  needs: (subject) => [needOn(subject, 'patch')],
  before: ({ change }) => [change?.drop?.release, change?.desired?.release].filter((it) => it !== undefined),
  async carryOut(subject, run) {
    const heir = subject.change?.desired?.release
    await keepFromDeletion(subject, run)
    // As a step's edit, so that the next sync gives these fields back to Helm.
    if (heir)
      await run.session.kube.patch(resourceOfSubject(subject), subject.id, { metadata: marksOf(heir) }, STEP)
  },
}
