import pLimit from 'p-limit'
import { readHistory, recordStorage } from '../clients/helm/records.ts'
import { withErrorSubject } from '../clients/kube/api-error.ts'
import type { Discovery } from '../clients/kube/discovery.ts'
import { parseApiPath } from '../clients/kube/resource.ts'
import { isCrd } from '../objects/kinds.ts'
import { describeObject, idOf, keyOf } from '../objects/object.ts'
import { type Change, changeBetween, newChange } from '../plan/diff/change.ts'
import { fieldsSetBy } from '../plan/diff/compare.ts'
import { asSent, type DesiredObject, objectsOf } from '../plan/diff/unit.ts'
import type { ChangeSet } from '../plan/rules/change-set.ts'
import { type Release, releasesFrom } from '../plan/sources/helm/release.ts'
import { asRendered } from '../plan/sources/helm/render/output.ts'
import type { Session } from '../state/session.ts'

const CRDS_AT_ONCE = 2

/** What the gate has seen of Helm's work. */
export interface Witnessed {
  /** The deletions and scale-downs that it has let through. */
  passed: Change[]
  /** The paths of the objects that Helm has written, for each release. */
  written: Map<Release, string[]>
}

/** What has really become of the objects of a plan, and of those that Helm has touched beyond it. */
export async function observe(
  session: Session,
  changeSet: ChangeSet,
  { passed, written }: Witnessed,
): Promise<Change[]> {
  const { kube, concurrency } = session
  const discovery = await kube.discover()
  const look = async (change: Change): Promise<Change> => {
    const { id, apiVersion, before, action } = change
    const resource = discovery.find({ apiVersion, kind: id.kind }) ?? discovery.versionsOf(id)[0]
    const live = resource && (await withErrorSubject(describeObject(id), kube.get(resource, id)))
    // A finalizer may hold it for a while.
    const after = live?.metadata.deletionTimestamp && !before?.metadata.deletionTimestamp ? undefined : live
    const actual = changeBetween(before, after)
    if (actual.action === 'create' && change.desired) actual.fields = fieldsSetBy(asSent(change.desired))
    return {
      ...change,
      ...actual,
      // Only its fields are reported, and a CRD is large.
      ...(isCrd(id) && { after: undefined }),
      action: action === 'keep' && after ? 'keep' : actual.action,
      // Their controllers may not have got to them yet.
      casualties: actual.action === 'none' ? [] : change.casualties,
      uncertainty: undefined,
    }
  }

  const known = asWitnessed(changeSet.changes, passed)
  const knownKeys = new Set([...known, ...objectsOf(changeSet)].map(({ id }) => keyOf(id)))
  const isSurprise = (path: string): boolean => {
    const place = parseApiPath(path)
    const resource = place && discovery.at(place)
    return Boolean(
      place && resource && resource.kind !== 'Namespace' && !knownKeys.has(keyOf({ ...resource, ...place })),
    )
  }
  const surprising = [...written].filter(([, paths]) => paths.some(isSurprise)).map(([release]) => release)
  const more = (
    await pLimit(concurrency).map(surprising, (release) => newlyOnRecord(session, discovery, release))
  )
    .flat()
    .filter(({ id }) => !knownKeys.has(keyOf(id)))
    .map((desired) => ({ ...newChange(desired.id, desired.manifest.apiVersion, undefined), desired }))
  const crdsInTurn = pLimit(CRDS_AT_ONCE)
  return pLimit(concurrency).map([...known, ...more], (change) =>
    isCrd(change.id) ? crdsInTurn(look, change) : look(change),
  )
}

/** Who has deleted an object, and what went with it, only the gate knows. A loss that it did not pass has not happened. */
function asWitnessed(expected: Change[], passed: Change[]): Change[] {
  const seen = new Map<string, Change>()
  // A hook may be deleted both before it runs and after.
  for (const change of passed) {
    const { before = change.before, casualties = [] } = seen.get(keyOf(change.id)) ?? {}
    seen.set(keyOf(change.id), {
      ...change,
      before,
      casualties: [...casualties, ...(change.casualties ?? [])],
    })
  }
  const foreseen = expected.flatMap((change): Change[] => {
    const { id, before, desired, drop } = change
    if (!before && !desired) return []
    const witnessed = seen.get(keyOf(id))
    seen.delete(keyOf(id))
    if (!witnessed) return [drop?.cause === 'spared' ? change : { ...change, casualties: [] }]
    return [
      {
        ...change,
        before: before ?? witnessed.before,
        drop: witnessed.drop ?? drop,
        casualties: witnessed.casualties,
      },
    ]
  })
  return [...foreseen, ...seen.values()]
}

async function newlyOnRecord(
  { kube, env }: Session,
  discovery: Discovery,
  release: Release,
): Promise<DesiredObject[]> {
  const record = await (await readHistory(kube, recordStorage(env), release))?.latest.content()
  const units = releasesFrom(discovery, [
    { ...release, objects: asRendered(record?.templates() ?? [], 'template') },
  ])
  const old = new Set(release.previous.map((manifest) => keyOf(idOf(manifest))))
  return objectsOf({ units }).filter(({ id }) => !old.has(keyOf(id)))
}
