import { keyOf, namespacedName } from '../objects/object.ts'
import type { Cluster } from './cluster.ts'
import { isAsRendered } from './diff/predict.ts'
import { suspectedDrift } from './drift.ts'
import { type Change, manifestsIn } from './model/change.ts'
import type { Unit } from './model/unit.ts'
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
  /** The objects of the skipped releases. No rule, remedy or task sees them, so none can act on their drift. */
  untouched: Change[]
}

export async function readScope(
  cluster: Cluster,
  whole: LoadedSource,
  {
    maySkip,
    reviewed,
    earlier,
  }: { maySkip?: (release: string) => boolean; reviewed?: ReviewedPlan; earlier: Change[] },
): Promise<Scope> {
  const all = await cluster.pair(whole, earlier)
  cluster.secrets.addFrom(manifestsIn(all, whole))
  const releases = releasesIn(whole)
  const unchanged = whole.skipping?.unchanged(all) ?? []
  for (const release of unchanged) release.isUnchanged = true
  const isSkippable = (unit: Unit): boolean => maySkip?.(namespacedName(unit)) ?? false
  const byReview = await readSkippedByReview(
    cluster,
    unchanged.filter((it) => !isSkippable(it)),
    all,
    reviewed,
  )
  const wanted = unchanged.filter((it) => isSkippable(it) || byReview.includes(it))
  const skipped = (wanted.length > 0 && (await whole.skipping?.readExcludable(wanted))) || []
  const overtaken = all.flatMap(({ desired, before }) =>
    desired?.origin === 'crds' &&
    isSkippable(desired.unit) &&
    !skipped.some((it) => it === desired.unit) &&
    isLiveCrdAhead(desired, before)
      ? desired
      : [],
  )
  if (skipped.length + overtaken.length === 0) return { loaded: whole, paired: all, releases, untouched: [] }

  markSkipped(releases, skipped)
  for (const { unit } of overtaken) unit.objects = unit.objects.filter((it) => !overtaken.includes(it))
  const loaded = { ...whole, units: whole.units.filter((it) => !isSkipped(it)), skipped }
  const paired = await cluster.pair(loaded, all, { isCurrent: true })
  const touched = new Set(paired.map(({ id }) => keyOf(id)))
  const untouched = all.filter(({ id, desired }) => desired && !touched.has(keyOf(id)))
  return { loaded, paired, releases, untouched: untouched.flatMap(asDeployed) }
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
