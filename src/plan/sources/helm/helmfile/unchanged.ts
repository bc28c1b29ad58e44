import { selectOnly } from '../../../../clients/helmfile/cli.ts'
import { type Project, readEnabledReleases } from '../../../../clients/helmfile/project.ts'
import { readsHelmfileCommand } from '../../../../clients/helmfile/state.ts'
import type { Discovery } from '../../../../clients/kube/discovery.ts'
import { coversAddress } from '../../../../clients/kube/resource.ts'
import { NAMESPACES } from '../../../../objects/kinds.ts'
import { keyOf, kindKeyOf, namespacedName, type ObjectId, objectId } from '../../../../objects/object.ts'
import { predictFromManifests } from '../../../diff/predict.ts'
import { type Change, unitOf } from '../../../model/change.ts'
import {
  createdNamespaces,
  type DesiredObject,
  type DesiredState,
  lookedUpBy,
  objectsOf,
  type Unit,
} from '../../../model/unit.ts'
import { isCrdBehind } from '../crd-age.ts'
import { type Release, releasesIn } from '../release.ts'

/** An object that the run writes. */
interface PlannedWrite {
  id: ObjectId
  by: Unit | undefined
}

/**
 * Returns the releases that need no sync: they render what is deployed, the cluster has their CRDs, and they look up
 * nothing that this run writes. Drift does not count. `owedHooks` names the releases whose `postsync` hooks have not
 * finished.
 */
export function unchangedReleases(state: DesiredState, paired: Change[], owedHooks: string[]): Release[] {
  const releases = releasesIn(state)
  const live = new Map(paired.map(({ id, before }) => [keyOf(id), before]))
  const chartCrds = objectsOf(state).filter(({ origin }) => origin === 'crds')
  const isBehind = (crd: DesiredObject): boolean =>
    live.has(keyOf(crd.id)) &&
    isCrdBehind(
      crd,
      live.get(keyOf(crd.id)),
      chartCrds.filter((it) => it !== crd && it.id.name === crd.id.name),
    )
  const hasChanged = (release: Release): boolean =>
    !release.rendersAsDeployed ||
    owedHooks.includes(namespacedName(release)) ||
    chartCrds.some((it) => it.unit === release && isBehind(it))
  // A release that is in several files is synced for all of them, or the wrong one might be deployed last.
  const changed = new Set(releases.filter(hasChanged).map(namespacedName))
  const isChanged = (unit: Unit | undefined): boolean =>
    unit !== undefined && changed.has(namespacedName(unit))

  const withLookups = new Set(releases.filter(({ lookups }) => lookups?.length))
  const writes = [...withLookups].every(isChanged) ? [] : writesOf(releases.filter(isChanged), paired, state)
  // A chart that looks up something which this run writes must be synced too, and its writes may affect further charts.
  for (;;) {
    const affected = [...withLookups].find((it) => looksUpAnyWrite(it, writes, state.discovery))
    if (!affected) return releases.filter((it) => !isChanged(it))
    withLookups.delete(affected)
    changed.add(namespacedName(affected))
    writes.push(...affected.objects.map(({ id }) => ({ id, by: affected })))
  }
}

function writesOf(units: Unit[], paired: Change[], { discovery }: DesiredState): PlannedWrite[] {
  const isWritten = (change: Change): boolean =>
    units.some((it) => it === change.removal?.unit) ||
    (units.some((it) => it === change.desired?.unit) && predictFromManifests(change).action !== 'none')
  const namespaces = createdNamespaces({ discovery, units })
  return [
    ...paired.filter(isWritten).map((change) => ({ id: change.id, by: unitOf(change) })),
    ...units.flatMap((by) => by.hooks.map(({ id }) => ({ id, by }))),
    ...namespaces.map((name) => ({
      id: objectId(NAMESPACES, '', name),
      by: undefined,
    })),
  ]
}

/** Whether the release's chart looks up an object that another release writes. It is rendered before its own writes. */
function looksUpAnyWrite(release: Release, writes: PlannedWrite[], discovery: Discovery): boolean {
  return lookedUpBy(release).some((place) => {
    const resource = discovery.at(place)
    return writes.some(
      ({ id, by }) =>
        resource && by !== release && kindKeyOf(id) === kindKeyOf(resource) && coversAddress(place, id),
    )
  })
}

/**
 * Returns those of the `wanted` releases that a sync can leave out. helmfile runs a release's hooks before it calls
 * Helm, so one with hooks must be excluded by selectors. Selectors cannot exclude a release of a nested helmfile that
 * has its own selectors, nor one whose name is also used in another namespace.
 */
export async function readExcludable(
  project: Project,
  all: Release[],
  wanted: Release[],
  signal: AbortSignal,
): Promise<Release[]> {
  if (project.options.isApply) return wanted
  // A `prepare` hook that reads helmfile's command may prepare another chart for a sync, so its release is never left
  // out.
  const known = wanted.filter(({ declaration }) => !declaration || !readsHelmfileCommand(declaration))
  const hooked = known.filter(({ settings }) => settings.helmfileHooks.length > 0)
  const others = all.flatMap((it) => (known.includes(it) ? [] : (it.declaration ?? [])))
  if (hooked.length === 0 || others.length === 0) return known
  const reached = project.hasNamesakes
    ? all.map(namespacedName)
    : (await readEnabledReleases(selectOnly(project.invocation, others), project.userFlags, signal)).map(
        namespacedName,
      )
  const rest = known.filter((it) => !hooked.includes(it) || !reached.includes(namespacedName(it)))
  return rest.length === known.length ? known : readExcludable(project, all, rest, signal)
}
