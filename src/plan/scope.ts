import { isCrd, isSecret } from '../objects/kinds.ts'
import { keyOf, namespacedName, type ObjectId } from '../objects/object.ts'
import type { Cluster } from './cluster.ts'
import { isAsRendered } from './diff/predict.ts'
import { suspectedDrift } from './drift.ts'
import { type Change, manifestsIn } from './model/change.ts'
import { appliedObjectsOf, type DesiredObject, type Unit } from './model/unit.ts'
import type { ReviewedPlan } from './review/plan-file.ts'
import { isLiveCrdAhead } from './sources/helm/crd-age.ts'
import { isSkipped, type Release, releasesIn } from './sources/helm/release.ts'
import type { LoadedSource } from './sources/source.ts'

/** A source's units with their live objects, less the releases that the run skips. */
export interface Scope {
  loaded: LoadedSource
  paired: Change[]
  /** All the releases in their order, the skipped ones too. */
  releases: Release[]
  /**
   * The objects of the skipped releases. No rule, remedy or task sees them, so none can act on their drift. Only a plan
   * that lists drift reads them, and not even that one reads the CRDs that nobody has written to.
   */
  untouched: { read: Change[]; unread: DesiredObject[] }
}

export interface ScopeOptions {
  /** Whether a release, given as `namespace/name`, is skipped if it has not changed. */
  maySkip?: (release: string) => boolean
  reviewed?: ReviewedPlan
  /** Compares the objects of the skipped releases with the cluster too. */
  listsDrift?: boolean
}

export async function readScope(
  cluster: Cluster,
  whole: LoadedSource,
  { maySkip, reviewed, listsDrift = false }: ScopeOptions,
  earlier: Change[],
): Promise<Scope> {
  const releases = releasesIn(whole)
  const isSkippable = (unit: Unit): boolean => maySkip?.(namespacedName(unit)) ?? false
  const idle = releases.filter((it) => it.rendersAsDeployed && isSkippable(it))
  const crdDigests = await whole.skipping?.digestCrds(idle)
  const settled = idle.filter((it) => crdDigests?.get(it)?.isAsStored)
  const pairUnlessIdle = (some: Release[], known: Change[], isCurrent: boolean): Promise<Change[]> =>
    cluster.pair(whole, known, { isCurrent, isWanted: objectsToRead(whole, some, settled, listsDrift) })

  const glance = await pairUnlessIdle(idle, earlier, false)
  const unchanged = whole.skipping?.unchanged(glance) ?? []
  for (const release of unchanged) release.isUnchanged = true
  const byReview = await readSkippedByReview(
    cluster,
    unchanged.filter((it) => !isSkippable(it)),
    glance,
    reviewed,
  )
  const wanted = unchanged.filter((it) => isSkippable(it) || byReview.includes(it))
  const skipped = (wanted.length > 0 && (await whole.skipping?.readExcludable(wanted))) || []
  const stillIdle = idle.filter((it) => skipped.includes(it))
  const all = stillIdle.length === idle.length ? glance : await pairUnlessIdle(stillIdle, glance, true)
  cluster.secrets.addFrom(manifestsIn(all, whole))
  const overtaken = all.flatMap(({ desired, before }) =>
    desired?.origin === 'crds' &&
    isSkippable(desired.unit) &&
    !skipped.some((it) => it === desired.unit) &&
    isLiveCrdAhead(desired, before)
      ? desired
      : [],
  )
  if (skipped.length + overtaken.length === 0)
    return { loaded: whole, paired: all, releases, untouched: { read: [], unread: [] } }

  markSkipped(releases, skipped)
  for (const { unit } of overtaken) unit.objects = unit.objects.filter((it) => !overtaken.includes(it))
  const loaded = { ...whole, units: whole.units.filter((it) => !isSkipped(it)), skipped }
  const paired = await cluster.pair(loaded, all, { isCurrent: true })
  const touched = new Set(paired.map(({ id }) => keyOf(id)))
  const read = all.filter(({ id, desired }) => desired && !touched.has(keyOf(id))).flatMap(asDeployed)
  const drifted = suspectedDrift(read.filter(({ id }) => isCrd(id))).filter(({ action }) => action !== 'none')
  for (const release of stillIdle)
    if (!drifted.some(({ desired }) => desired?.unit === release))
      release.crdsDigest = crdDigests?.get(release)?.digest
  const seen = new Set([...touched, ...(listsDrift ? all.map(({ id }) => keyOf(id)) : [])])
  const unread = appliedObjectsOf({ units: skipped }).filter(({ id }) => !seen.has(keyOf(id)))
  return { loaded, paired, releases, untouched: { read: listsDrift ? read : [], unread } }
}

/**
 * Tells which objects have to be read if the `idle` releases are skipped. Their `crds/` still decide whether they may
 * be, and their Secrets' values have to be masked in the changes of other releases.
 */
function objectsToRead(
  whole: LoadedSource,
  idle: Unit[],
  settled: Unit[],
  listsDrift: boolean,
): (id: ObjectId) => boolean {
  const isNeeded = ({ id, origin, unit }: DesiredObject): boolean => {
    if (!idle.includes(unit)) return true
    if (origin === 'hook') return false
    if (isSecret(id) && idle.length < whole.units.length) return true
    return isCrd(id) ? !settled.includes(unit) : listsDrift || origin === 'crds'
  }
  const objects = whole.units.flatMap((unit) => [...unit.objects, ...unit.hooks])
  const keys = new Set(objects.filter(isNeeded).map(({ id }) => keyOf(id)))
  return (id) => keys.has(keyOf(id))
}

/**
 * Returns the releases that the reviewed plan skipped and that a sync must skip too, since it would rerun a
 * self-deleting Job or reset an autoscaler's replicas, which that plan did not show.
 */
async function readSkippedByReview(
  cluster: Cluster,
  unchanged: Release[],
  all: Change[],
  reviewed: ReviewedPlan | undefined,
): Promise<Release[]> {
  const spared: Release[] = []
  for (const release of unchanged) {
    if (
      !reviewed?.sync?.releases.some((it) => it.release === namespacedName(release) && it.action === 'skip')
    )
      continue
    const own = all.filter(({ desired }) => desired?.unit === release)
    const suspects = suspectedDrift(own.flatMap(asDeployed))
    if (suspects.every((it) => it.action !== 'none' || isAsRendered(it)) && suspects.length === own.length)
      continue
    if ((await cluster.confirmDrift(suspects)).every(({ action }) => action === 'none')) spared.push(release)
  }
  return spared
}

/**
 * Makes a change compare with the deployed manifest and not the new render, which may have the next revision's number
 * in it.
 */
function asDeployed(change: Change): Change[] {
  const { desired, previous } = change
  if (desired?.origin !== 'template') return [change]
  return previous ? [{ ...change, desired: { ...desired, manifest: previous } }] : []
}

/** Marks releases as skipped, and records which of their helmfile hooks will not run. */
function markSkipped(releases: Release[], skipped: Release[]): void {
  const filesAtWork = releases.flatMap((it) => (skipped.includes(it) ? [] : it.declaration?.file))
  for (const release of skipped) {
    const { settings, declaration } = release
    // helmfile runs `preapply` for all the releases of a file in which one has changed.
    const staying = settings.helmfileHooks.filter(
      ({ event }) => event === 'preapply' && filesAtWork.includes(declaration?.file),
    )
    release.skipped = { helmfileHooks: settings.helmfileHooks.filter((hook) => !staying.includes(hook)) }
    release.settings = { ...settings, helmfileHooks: staying }
  }
}
