// Helm's record of a release that a deploy has uninstalled, which is all that it takes to install it again.

import { type Revision, readStoredRecord, revisionInCopy } from '../clients/helm/records.ts'
import type { KubeClient } from '../clients/kube/client.ts'
import { type NamespacedName, namespacedName } from '../objects/object.ts'
import { type CopyOrigin, RECORD_ORIGIN, readCopy, saveCopy } from './copies.ts'
import type { EventOf } from './ledger/events.ts'

export async function saveRecord(
  kube: KubeClient,
  release: NamespacedName,
  revision: Revision,
  run: string,
): Promise<EventOf<'copied'>> {
  const { creationTimestamp } = revision.record
  const address = {
    namespace: release.namespace,
    name: `shipstep-copy-${release.name}-v${revision.number}-${run}`,
  }
  const origin: CopyOrigin = {
    kind: RECORD_ORIGIN,
    name: release.name,
    run,
    release: namespacedName(release),
    createdAt: creationTimestamp,
    editors: {},
    binaryKeys: [],
  }
  await saveCopy(kube, address, await readStoredRecord(kube, revision), origin)
  return { type: 'copied', copy: address, origin }
}

/** Reads a saved record, unless somebody has removed it. */
export async function readSavedRecord(
  kube: KubeClient,
  address: NamespacedName,
): Promise<Revision | undefined> {
  const copy = await readCopy(kube, address)
  return copy && revisionInCopy(copy)
}
