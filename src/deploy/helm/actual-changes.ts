import pLimit from 'p-limit'
import { readHistory, recordStorage } from '../../clients/helm/records.ts'
import { withErrorSubject } from '../../clients/kube/api-error.ts'
import { BatchReader } from '../../clients/kube/batch-reader.ts'
import type { Discovery } from '../../clients/kube/discovery.ts'
import { parseApiPath } from '../../clients/kube/resource.ts'
import { fieldsSetBy } from '../../objects/compare.ts'
import { isCrd } from '../../objects/kinds.ts'
import { describeObject, idOf, keyOf } from '../../objects/object.ts'
import type { ChangeSet } from '../../plan/diff/change-set.ts'
import { type Change, changeBetween, EXACT, newChange } from '../../plan/model/change.ts'
import { asSent, type DesiredObject, objectsOf } from '../../plan/model/unit.ts'
import { type Release, releasesFrom } from '../../plan/sources/helm/release.ts'
import { asRendered } from '../../plan/sources/helm/render/output.ts'
import type { Session } from '../../state/session.ts'

// Few CRDs are held at once, since each is large.
const CRDS_AT_ONCE = 6

/** What the gate has seen of Helm's work. */
export interface GateLog {
  /** The deletions and scale-downs that the gate has let through. */
  passed: Change[]
  /** The paths of the objects that Helm has written, for each release. */
  written: Map<Release, string[]>
}

/** Reads what has really become of the plan's objects, and of any others that Helm has touched. Its discovery must be new. */
export async function readActualChanges(
  session: Session,
  changeSet: ChangeSet,
  { passed, written }: GateLog,
): Promise<Change[]> {
  const { readConcurrency } = session
  const { discovery } = changeSet
  const reader = new BatchReader(session)
  const look = async (change: Change): Promise<Change> => {
    const { id, apiVersion, before, action } = change
    const resource = discovery.find({ apiVersion, kind: id.kind }) ?? discovery.versionsOf(id)[0]
    const live = resource && (await withErrorSubject(describeObject(id), reader.get(resource, id)))
    // An object that a finalizer still holds counts as deleted.
    const after = live?.metadata.deletionTimestamp && !before?.metadata.deletionTimestamp ? undefined : live
    const actual = changeBetween(before, after)
    if (actual.action === 'create' && change.desired) actual.fields = fieldsSetBy(asSent(change.desired))
    return {
      ...change,
      ...actual,
      // Drop a CRD's body, since it is large and only its changed fields are reported.
      ...(isCrd(id) && { after: undefined }),
      action: action === 'keep' && after ? 'keep' : actual.action,
      // Casualties are not read back, since their controllers may not have deleted them yet.
      cascade: actual.action === 'none' ? [] : change.cascade,
      prediction: EXACT,
    }
  }

  const known = withGateLog(changeSet.changes, passed)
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
    await pLimit(readConcurrency).map(surprising, (release) =>
      readUnplannedObjects(session, discovery, release),
    )
  )
    .flat()
    .filter(({ id }) => !knownKeys.has(keyOf(id)))
    .map((desired) => ({ ...newChange(desired.id, desired.manifest.apiVersion, undefined), desired }))
  const crdsInTurn = pLimit(CRDS_AT_ONCE)
  return Promise.all(
    [...known, ...more].map((change) => (isCrd(change.id) ? crdsInTurn(look, change) : look(change))),
  )
}

/**
 * Replaces the plan's deletions with those that the gate passed, since only the gate knows who deleted an object and
 * what went with it.
 */
function withGateLog(expected: Change[], passed: Change[]): Change[] {
  const seen = new Map<string, Change>()
  // A hook may be deleted both before it runs and after.
  for (const change of passed) {
    const { before = change.before, cascade = [] } = seen.get(keyOf(change.id)) ?? {}
    seen.set(keyOf(change.id), {
      ...change,
      before,
      cascade: [...cascade, ...(change.cascade ?? [])],
    })
  }
  const fromPlan = expected.flatMap((change): Change[] => {
    const { id, before, desired, removal } = change
    if (!before && !desired) return []
    const gateLog = seen.get(keyOf(id))
    seen.delete(keyOf(id))
    if (!gateLog) return [removal?.cause === 'spared' ? change : { ...change, cascade: [] }]
    return [
      {
        ...change,
        before: before ?? gateLog.before,
        removal: gateLog.removal ?? removal,
        cascade: gateLog.cascade,
      },
    ]
  })
  return [...fromPlan, ...seen.values()]
}

async function readUnplannedObjects(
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
