import pLimit from 'p-limit'
import { unlessForbidden } from '../../../clients/kube/api-error.ts'
import { listFlatMap } from '../../../clients/kube/pages.ts'
import { MANAGED_BY_HELM } from '../../../objects/helm-metadata.ts'
import { asKind, SECRETS } from '../../../objects/kinds.ts'
import { type LiveObject, type NamespacedName, parseNamespacedName } from '../../../objects/object.ts'
import type { Ledger } from '../../../state/ledger/format.ts'
import type { Session } from '../../../state/session.ts'

/**
 * Registers the Secrets of the releases that a rollback or a selector leaves out, since its `own` releases may hold the
 * same values. It looks in their namespaces, and in those of all the releases that the ledger knows.
 */
export async function addSecretsOfOtherReleases(
  { kube, secrets, readConcurrency }: Session,
  { helmfiles }: Ledger,
  own: NamespacedName[],
): Promise<void> {
  const known = helmfiles.flatMap(({ releases }) => releases.map(parseNamespacedName))
  const namespaces = new Set([...own, ...known].map(({ namespace }) => namespace))
  const lists = await pLimit(readConcurrency).map(namespaces, (namespace) =>
    unlessForbidden(
      listFlatMap(kube, SECRETS, { namespace, labelSelector: MANAGED_BY_HELM }, (it: LiveObject) => [
        asKind(SECRETS, it),
      ]),
    ),
  )
  secrets.addFrom(lists.flat())
}
