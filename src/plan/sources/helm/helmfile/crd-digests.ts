import { createHash } from 'node:crypto'
import { unlessForbidden } from '../../../../clients/kube/api-error.ts'
import type { KubeClient } from '../../../../clients/kube/client.ts'
import { listFlatMap } from '../../../../clients/kube/pages.ts'
import { CRDS, isCrd } from '../../../../objects/kinds.ts'
import { type LiveObject, namespacedName } from '../../../../objects/object.ts'
import type { Release } from '../release.ts'

// Comparing a release's CRDs with the live ones takes longer than all else about an unchanged release. The result holds
// for as long as neither side changes, so a run stores a digest of both, and later plans only compare that.

/** The uid and resourceVersion of each CRD in the cluster, by its name. */
export type CrdVersions = Map<string, string>

const DIGEST_LENGTH = 16

/** Returns undefined if the user may not list CRDs. Each one is then read and compared. */
export async function readCrdVersions(kube: KubeClient): Promise<CrdVersions | undefined> {
  const versionOf = ({ metadata }: LiveObject): [string, string][] => [
    [metadata.name, `${metadata.uid}@${metadata.resourceVersion}`],
  ]
  const versions = await unlessForbidden(listFlatMap(kube, CRDS, { metadataOnly: true }, versionOf))
  return versions && new Map(versions)
}

export function crdNamesOf({ objects }: Release): string[] {
  return objects.flatMap(({ id, origin }) => (isCrd(id) && origin !== 'hook' ? id.name : []))
}

/** Digests a release's CRDs. Other releases' copies of the same CRD count, since they bear on which copy is in force. */
export function digestCrds(release: Release, all: Release[], live: CrdVersions): string {
  const names = new Set(crdNamesOf(release))
  const copies = all
    .filter((it) => crdNamesOf(it).some((name) => names.has(name)))
    .map((it) => [namespacedName(it), it.render?.crdsHash])
  const versions = [...names].sort().map((name) => [name, live.get(name)])
  return createHash('sha256')
    .update(JSON.stringify([release.history?.latest.record.uid, copies, versions]))
    .digest('base64url')
    .slice(0, DIGEST_LENGTH)
}
