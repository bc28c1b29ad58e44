import pLimit from 'p-limit'
import { about, unlessForbidden } from '../kube/api-error.ts'
import type { Discovery } from '../kube/discovery.ts'
import { pages } from '../kube/pages.ts'
import { CLAIMS, SECRETS } from '../kube/resource.ts'
import type { LiveObject, Manifest } from '../objects/object.ts'
import { isSecret, kindKeyOf, nameOf } from '../objects/object.ts'
import { claimsScaledAway, isStatefulSet, wasNeverBound } from '../objects/storage.ts'
import type { Session } from '../session/session.ts'
import type { Change } from './change.ts'
import { isDeleted } from './change.ts'
import { withStoredData } from './compare.ts'
import { readCrdUsage } from './crd-usage.ts'
import { withDeletions } from './deletions.ts'
import type { Dependent } from './dependents.ts'
import { DependentFinder } from './dependents.ts'

/** What a change puts at stake, beyond its own object. */
export interface Stakes {
  /** What goes if the object is deleted. */
  dependents: Dependent[]
  /** The claims that go if it stays, and is scaled down. */
  scaledAway: Dependent[]
  /** The keys of a Secret whose values no other Secret will have. */
  uniqueKeys: string[]
  /** Helm has only just created it, and it holds nothing of its own. */
  isUnused: boolean
  /** The kinds that this user may not read, so that these lists may be short. */
  unreadable: string[]
}

export interface Circumstances {
  /** The server's time at which Helm began. What is newer, and was never bound, holds no data. */
  since?: string
  /** The deletion leaves the object's dependents. */
  orphans?: boolean
  /** The uids of objects that count as deleted, though they may still be there. */
  gone?: Set<string | undefined>
}

/** Reads all that `deletes-data` has to know of these changes: for a plan, and again for the gate. */
export async function withStakes(
  session: Session,
  discovery: Discovery,
  changes: Change[],
  { since, orphans, gone }: Circumstances = {},
): Promise<Change[]> {
  const finder = new DependentFinder(session, discovery, gone)
  const final = withDeletions(changes)
  const isNew = ({ metadata }: LiveObject): boolean =>
    since !== undefined && metadata.creationTimestamp >= since
  const inUse = (all: Dependent[]): Dependent[] =>
    all.filter(({ live }) => !(live && isNew(live) && wasNeverBound(live)))

  const read = async (change: Change, index: number): Promise<Change> => {
    const { id, before, after } = change
    const mayGo = isDeleted(final[index] ?? change)
    const shed = before && after && isStatefulSet(id) ? claimsScaledAway(before, after) : []
    if (!before || (!mayGo && shed.length === 0)) return change

    const isNewNamespace = kindKeyOf(id) === '/Namespace' && isNew(before)
    const [dependents, contents, scaledAway] = await Promise.all([
      mayGo ? finder.dependentsOf(before, orphans) : [],
      isNewNamespace ? finder.claimsIn(id.name) : [],
      finder.named(shed.map((name) => ({ group: '', kind: CLAIMS.kind, namespace: id.namespace, name }))),
    ])
    const isUnused = isNew(before) && (wasNeverBound(before) || isNewNamespace || isStatefulSet(id))
    const stakes = {
      dependents: inUse([...dependents, ...contents]),
      scaledAway: inUse(scaledAway),
      uniqueKeys: mayGo && isSecret(id) && !isNew(before) ? await uniqueKeysOf(session, before, final) : [],
      isUnused: isUnused && finder.unreadable.size === 0,
      unreadable: [...finder.unreadable],
    }
    return { ...change, stakes, usage: change.usage ?? (await readCrdUsage(session.kube, change, changes)) }
  }
  return pLimit(session.concurrency).map(changes, (change, index) =>
    about(`What depends on ${nameOf(change.id)}`, read(change, index)),
  )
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
  const query = { namespace: secret.metadata.namespace, fieldSelector: 'type!=helm.sh/release.v1' }
  const searchNamespace = async (): Promise<void> => {
    for await (const items of pages<LiveObject>(kube, SECRETS, query))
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
