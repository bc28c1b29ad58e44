import pLimit from 'p-limit'
import { isApplication } from '../../clients/argocd/application.ts'
import { unlessForbidden, withErrorSubject } from '../../clients/kube/api-error.ts'
import type { Discovery } from '../../clients/kube/discovery.ts'
import { listPages } from '../../clients/kube/pages.ts'
import { HELM_MANAGER } from '../../objects/fields/managers.ts'
import { RELEASE_SECRET_TYPE } from '../../objects/helm-metadata.ts'
import { CLAIMS, isSecret, isStatefulSet, SECRETS } from '../../objects/kinds.ts'
import { describeObject, kindKeyOf, type LiveObject, type Manifest } from '../../objects/object.ts'
import { claimsScaledAway, deletesClaims, ordinalsOf, wasNeverBound } from '../../objects/storage.ts'
import type { Session } from '../../state/session.ts'
import { type Change, isDeleted } from './change.ts'
import { withStoredData } from './compare.ts'
import { readCrdUsage } from './crd-usage.ts'
import { withDeletions } from './deletions.ts'
import { type Dependent, DependentFinder, type Foreknowledge, isWrittenByHand } from './dependents.ts'

/** What a change puts at stake, beyond its own object. */
export interface Stakes {
  /** What goes if the object is deleted. */
  dependents: Dependent[]
  /** The Secrets and ConfigMaps that go too. Those with a person's values are also among the `dependents`. */
  ownedValues: Dependent[]
  /** The claims that go if it stays, and is scaled down. */
  scaledAway: Dependent[]
  /** The keys of a Secret whose values no other Secret will have. */
  uniqueKeys: string[]
  /** Its applier has only just created it, and it holds nothing of its own. */
  isUnused: boolean
  /** The kinds that this user may not read, so that these lists may be short. */
  unreadable: string[]
}

export interface Circumstances extends Foreknowledge {
  /** The server's time at which the applier began. What is newer, and was never bound, holds no data. */
  since?: string
  /** The deletion leaves the object's dependents. */
  orphans?: boolean
}

/** Reads all that `deletes-data` has to know of these changes: for a plan, and again for the gate. */
export async function withStakes(
  session: Session,
  discovery: Discovery,
  changes: Change[],
  { since, orphans, ...known }: Circumstances = {},
): Promise<Change[]> {
  const finder = new DependentFinder(session, discovery, known)
  const final = withDeletions(changes)
  const isNew = ({ metadata }: LiveObject): boolean =>
    since !== undefined && metadata.creationTimestamp >= since
  const inUse = (all: Dependent[]): Dependent[] =>
    all.filter(({ live }) => !(live && isNew(live) && wasNeverBound(live)))

  const read = async (change: Change, index: number): Promise<Change> => {
    const { id, before } = change
    const mayGo = isDeleted(final[index] ?? change)
    const shed = await shedBy(finder, change)
    const going = mayGo ? before : undefined
    if (!going && shed.length === 0) return change

    const isNewNamespace = going && kindKeyOf(id) === '/Namespace' && isNew(going)
    const [dependents, contents, scaledAway] = await Promise.all([
      going ? finder.dependentsOf(going, orphans) : [],
      isNewNamespace ? finder.dataIn(id.name) : [],
      finder.named(shed.map((name) => ({ group: '', kind: CLAIMS.kind, namespace: id.namespace, name }))),
    ])
    const isUnused = Boolean(
      going && isNew(going) && (wasNeverBound(going) || isNewNamespace || isStatefulSet(id)),
    )
    // Argo CD's deletions pass no gate, and its Secrets are never read.
    const isHelms = change.drop?.unit.applier.manager === HELM_MANAGER && !isApplication(id)
    const ownedValues = going && isHelms && !orphans && !isNew(going) ? await finder.valuesOwnedBy(going) : []
    const edited = ownedValues.filter(({ live }) => live && isWrittenByHand(live))
    const stakes = {
      dependents: inUse([...dependents, ...contents, ...edited]),
      ownedValues,
      scaledAway: inUse(scaledAway),
      uniqueKeys: going && isSecret(id) && !isNew(going) ? await uniqueKeysOf(session, going, final) : [],
      isUnused: isUnused && finder.unreadable.size === 0,
      unreadable: [...finder.unreadable],
    }
    return { ...change, stakes, usage: change.usage ?? (await readCrdUsage(session.kube, change, changes)) }
  }
  return pLimit(session.concurrency).map(changes, (change, index) =>
    withErrorSubject(`What depends on ${describeObject(change.id)}`, read(change, index)),
  )
}

/** A new StatefulSet adopts the Pods that are there, and scales down from those. */
async function shedBy(finder: DependentFinder, { id, before, after }: Change): Promise<string[]> {
  if (!after || !isStatefulSet(id) || !deletesClaims(after, 'whenScaled')) return []
  return claimsScaledAway(after, before ? ordinalsOf(before) : await finder.orphansOf(id))
}

async function uniqueKeysOf({ kube }: Session, secret: LiveObject, changes: Change[]): Promise<string[]> {
  const secrets = changes.filter(({ id }) => isSecret(id))
  let unique = entriesOf(secret).filter(([, value]) => value)
  const strikeOff = (others: (Manifest | undefined)[]): void => {
    const values = new Set(others.flatMap(entriesOf).map(([, value]) => value))
    unique = unique.filter(([, value]) => !values.has(value))
  }
  strikeOff(secrets.flatMap(({ after, hook }) => [after, hook?.manifest]))

  // People copy the values to a Secret of their own, and point the chart at that.
  const touched = new Set([secret, ...secrets.map(({ before }) => before)].map((it) => it?.metadata.uid))
  const query = { namespace: secret.metadata.namespace, fieldSelector: `type!=${RELEASE_SECRET_TYPE}` }
  const searchNamespace = async (): Promise<void> => {
    for await (const items of listPages<LiveObject>(kube, SECRETS, query))
      strikeOff(
        items
          .filter(({ metadata }) => !touched.has(metadata.uid))
          .map((it) => ({ ...it, apiVersion: 'v1', kind: 'Secret' })),
      )
  }
  if (unique.length > 0) await unlessForbidden(searchNamespace())
  return unique.map(([key]) => key)
}

function entriesOf(secret: Manifest | undefined): [string, unknown][] {
  return Object.entries((secret && withStoredData(secret).data) ?? {})
}
