import type { Change } from '../changes/change.ts'
import { changeBetween } from '../changes/change.ts'
import { REMEDY } from '../fields/managers.ts'
import { editManifest } from '../helmfile/record-edits.ts'
import { rewriteRecord } from '../helmfile/records.ts'
import { labelOf } from '../helmfile/state.ts'
import { RESOURCE_POLICY, withMetadata } from '../objects/helm-marks.ts'
import type { Manifest } from '../objects/object.ts'
import { idOf, keyOf } from '../objects/object.ts'
import type { RemedyAction, RemedyRun, RemedySubject } from './remedy.ts'
import { changing, needOn, resourceOfSubject } from './remedy.ts'

export const keep: RemedyAction = {
  describe: ({ change }) =>
    `stays in the cluster when release ${change?.drop && labelOf(change.drop.release)} no longer has it`,
  foresee: changing(asKept),
  needs: (subject) => (isUninstalled(subject) ? [] : [needOn(subject, 'patch')]),
  before: ({ change }) => [change?.drop?.release],
  carryOut: keepFromDeletion,
}

const POLICY = { annotations: { [RESOURCE_POLICY]: 'keep' } }

function isUninstalled({ change }: RemedySubject): boolean {
  return change?.drop?.cause === 'uninstalled'
}

export function asKept(change: Change): Change {
  const { drop, before, after, desired } = change
  if (!drop || drop.isKept) return change
  const marked = drop.cause === 'dropped' && after && changeBetween(before, withMetadata(after, POLICY))
  return {
    ...change,
    ...(marked && (desired ? marked : { fields: marked.fields })),
    drop: { ...drop, isKept: true },
  }
}

/** An upgrade heeds the policy on the live object, and an uninstall the one in its record. */
export async function keepFromDeletion(subject: RemedySubject, { session }: RemedyRun): Promise<void> {
  const { id, change } = subject
  const release = change?.drop?.release
  if (!release || change.drop?.isKept) return
  if (!isUninstalled(subject) || !release.history) {
    await session.kube.patch(resourceOfSubject(subject), id, { metadata: POLICY }, REMEDY)
    return
  }
  const isIt = (manifest: Manifest): boolean =>
    keyOf({
      ...idOf(manifest),
      namespace: id.namespace && (manifest.metadata.namespace ?? release.namespace),
    }) === keyOf(id)
  await rewriteRecord(session.kube, release.history.latest, (text) =>
    editManifest(text, (manifest) => (isIt(manifest) ? withMetadata(manifest, POLICY) : manifest)),
  )
}
