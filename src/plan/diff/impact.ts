import pLimit from 'p-limit'
import { isApplication } from '../../clients/argocd/application.ts'
import { unlessForbidden, withErrorSubject } from '../../clients/kube/api-error.ts'
import type { Discovery } from '../../clients/kube/discovery.ts'
import { listPages } from '../../clients/kube/pages.ts'
import { withStoredData } from '../../objects/compare.ts'
import { RELEASE_SECRET_TYPE } from '../../objects/helm-metadata.ts'
import { asKind, CLAIMS, isKind, isSecret, isStatefulSet, NAMESPACES, SECRETS } from '../../objects/kinds.ts'
import { describeObject, type LiveObject, type Manifest } from '../../objects/object.ts'
import { claimsScaledAway, deletesClaims, ordinalsOf, wasNeverBound } from '../../objects/storage.ts'
import type { Session } from '../../state/session.ts'
import { type Change, type Dependent, type Impact, isDeleted, NO_IMPACT } from '../model/change.ts'
import { readCrdUsage } from './crd-usage.ts'
import { losesItsLookup } from './data-values.ts'
import { withDeletions } from './deletions.ts'
import { DependentFinder, type FinderOptions, isWrittenByHand } from './dependents.ts'

export interface ImpactOptions extends FinderOptions {
  /** The server's time at which the applier began. A newer claim that was never bound holds no data. */
  since?: string
  /** The deletion orphans the object's dependents. */
  orphans?: boolean
}

type DeletionImpact = Omit<Impact, 'scaledAway' | 'unreadable'>

/** Reads what the rule `deletes-data` needs to know about these changes. Both the plan and the gate use it. */
export async function readImpact(
  session: Session,
  discovery: Discovery,
  changes: Change[],
  { since, orphans, ...known }: ImpactOptions = {},
): Promise<Change[]> {
  const finder = new DependentFinder(session, discovery, known)
  const final = withDeletions(changes)
  const isNew = ({ metadata }: LiveObject): boolean =>
    since !== undefined && metadata.creationTimestamp >= since
  const inUse = (all: Dependent[]): Dependent[] =>
    all.filter(({ live }) => !(live && isNew(live) && wasNeverBound(live)))

  const readDeletionImpact = async ({ id, removal }: Change, live: LiveObject): Promise<DeletionImpact> => {
    const wasJustCreated = isNew(live)
    const isNewNamespace = wasJustCreated && isKind(id, NAMESPACES)
    const [dependents, contents] = await Promise.all([
      finder.readDependents(live, orphans),
      isNewNamespace ? finder.readNamespaceData(id.name) : [],
    ])
    // Owned Secrets are looked for only under Helm, since Argo CD's deletions pass no gate, and its Secrets are never read.
    const isDeletedByHelm = removal?.unit.kind === 'release' && !isApplication(id)
    const ownedValues =
      isDeletedByHelm && !orphans && !wasJustCreated ? await finder.readOwnedValues(live) : []
    const edited = ownedValues.filter((it) => it.live && isWrittenByHand(it.live))
    return {
      dependents: inUse([...dependents, ...contents, ...edited]),
      ownedValues,
      uniqueKeys: isSecret(id) && !wasJustCreated ? await readUniqueKeys(session, live, final) : [],
      isUnused: wasJustCreated && (wasNeverBound(live) || isNewNamespace || isStatefulSet(id)),
    }
  }

  const read = async (change: Change, index: number): Promise<Change> => {
    const { id, before } = change
    const claimNames = await readScaledAwayClaims(finder, change)
    const deleted = isDeleted(final[index] ?? change) ? before : undefined
    if (!deleted && claimNames.length === 0) return change

    const [ofDeletion, scaledAway] = await Promise.all([
      deleted ? readDeletionImpact(change, deleted) : NO_IMPACT,
      finder.readNamed(
        claimNames.map((name) => ({ group: '', kind: CLAIMS.kind, namespace: id.namespace, name })),
      ),
    ])
    const impact = {
      ...ofDeletion,
      scaledAway: inUse(scaledAway),
      isUnused: ofDeletion.isUnused && finder.unreadable.size === 0,
      unreadable: [...finder.unreadable],
    }
    return { ...change, impact, usage: change.usage ?? (await readCrdUsage(session.kube, change, changes)) }
  }
  return pLimit(session.readConcurrency).map(changes, (change, index) =>
    withErrorSubject(`What depends on ${describeObject(change.id)}`, read(change, index)),
  )
}

/**
 * Returns the claims that a StatefulSet's scale-down deletes. A new StatefulSet adopts orphaned Pods, and scales down
 * from those.
 */
async function readScaledAwayClaims(
  finder: DependentFinder,
  { id, before, after }: Change,
): Promise<string[]> {
  if (!after || !isStatefulSet(id) || !deletesClaims(after, 'whenScaled')) return []
  return claimsScaledAway(after, before ? ordinalsOf(before) : await finder.readOrphanOrdinals(id))
}

async function readUniqueKeys({ kube }: Session, secret: LiveObject, changes: Change[]): Promise<string[]> {
  const secrets = changes.filter(({ id }) => isSecret(id))
  let unique = entriesOf(secret).filter(([, value]) => value)
  const strikeOff = (others: (Manifest | undefined)[]): void => {
    const values = new Set(others.flatMap(entriesOf).map(([, value]) => value))
    unique = unique.filter(([, value]) => !values.has(value))
  }
  strikeOff(secrets.flatMap((it) => [losesItsLookup(it) ? undefined : it.after, it.hook?.manifest]))

  // Search the namespace too, since users copy the values to a Secret of their own and point the chart at that.
  const touched = new Set([secret, ...secrets.map(({ before }) => before)].map((it) => it?.metadata.uid))
  const query = { namespace: secret.metadata.namespace, fieldSelector: `type!=${RELEASE_SECRET_TYPE}` }
  const searchNamespace = async (): Promise<void> => {
    for await (const items of listPages<LiveObject>(kube, SECRETS, query))
      strikeOff(items.filter(({ metadata }) => !touched.has(metadata.uid)).map((it) => asKind(SECRETS, it)))
  }
  if (unique.length > 0) await unlessForbidden(searchNamespace())
  return unique.map(([key]) => key)
}

function entriesOf(secret: Manifest | undefined): [string, unknown][] {
  return Object.entries((secret && withStoredData(secret).data) ?? {})
}
