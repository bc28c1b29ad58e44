import { editManifest } from '../../clients/helm/record-edits.ts'
import { rewriteRecord } from '../../clients/helm/records.ts'
import { SECRETS } from '../../objects/kinds.ts'
import { namespacedName } from '../../objects/object.ts'
import { textAt } from '../../objects/value-at.ts'
import { saveCopy } from '../../state/copies.ts'
import type { UnservedKind } from '../diff/unserved.ts'
import { type Release, releasesIn } from '../sources/helm/release.ts'
import type { RemedyAction, RemedySubject } from './remedy.ts'

export const repairRecord: RemedyAction = {
  describe: (subject) =>
    kindsOf(subject)
      .map(
        ({ kind, apiVersion, successor }) =>
          `${kind} in ${apiVersion} ${successor ? `becomes ${successor}` : 'leaves the record'}`,
      )
      .join(', '),
  predict: (changeSet, id) => ({
    ...changeSet,
    unserved: new Map(
      [...changeSet.unserved].filter(([release]) => namespacedName(release) !== namespacedName(id)),
    ),
  }),
  requiredAccess: ({ id }) => [{ verbs: ['create'], resource: SECRETS, namespace: id.namespace }],
  runsBefore: (subject) => [releaseIn(subject)],
  async carryOut(subject, { session: { kube } }) {
    const { history, action } = releaseIn(subject) ?? {}
    const revision = action === 'upgrade' ? history?.current : history?.latest
    if (!revision) return
    const repair = (text: string): string => withServedKinds(text, kindsOf(subject))
    await rewriteRecord(kube, revision, repair, async (stored) => {
      const { namespace, name } = stored.metadata
      const release = textAt(stored, ['data', 'release']) ?? ''
      const data = {
        release: revision.storage === SECRETS ? release : Buffer.from(release).toString('base64'),
      }
      // An existing copy is kept, since it holds the record from before any repair.
      await saveCopy(kube, { namespace, name: `shipstep-copy-${name}` }, data)
    })
  },
}

function withServedKinds(text: string, kinds: UnservedKind[]): string {
  return editManifest(text, (manifest) => {
    const unserved = kinds.find(
      ({ apiVersion, kind }) => apiVersion === manifest.apiVersion && kind === manifest.kind,
    )
    if (!unserved) return manifest
    return unserved.successor ? { ...manifest, apiVersion: unserved.successor } : undefined
  })
}

function releaseIn({ id, changeSet }: RemedySubject): Release | undefined {
  return releasesIn(changeSet).find((release) => namespacedName(release) === namespacedName(id))
}

function kindsOf(subject: RemedySubject): UnservedKind[] {
  const release = releaseIn(subject)
  return (release && subject.changeSet.unserved.get(release)) ?? []
}
