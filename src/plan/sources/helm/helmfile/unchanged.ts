import type { Discovery } from '../../../../clients/kube/discovery.ts'
import { parseApiPath } from '../../../../clients/kube/resource.ts'
import { keyOf, kindKeyOf, namespacedName, type ObjectId } from '../../../../objects/object.ts'
import { type Change, unitOf } from '../../../diff/change.ts'
import { fromManifests } from '../../../diff/predict.ts'
import {
  createdNamespaces,
  type DesiredObject,
  type DesiredState,
  objectsOf,
  type Unit,
} from '../../../diff/unit.ts'
import { isCrdBehind } from '../crd-age.ts'
import { type Release, releasesIn } from '../release.ts'

/** An object that the run writes. */
interface Write {
  id: ObjectId
  by: Unit | undefined
}

/**
 * The releases that nothing calls for a sync of. Only what a release renders counts, and not what has become of its
 * objects since. `owedHooks` are those whose `postsync` hooks have not finished.
 */
export function unchangedReleases(state: DesiredState, paired: Change[], owedHooks: string[]): Release[] {
  const releases = releasesIn(state)
  const live = new Map(paired.map(({ id, before }) => [keyOf(id), before]))
  const copies = objectsOf(state).filter(({ origin }) => origin === 'crds')
  const isBehind = (copy: DesiredObject): boolean =>
    isCrdBehind(
      copy,
      live.get(keyOf(copy.id)),
      copies.filter((it) => it !== copy && it.id.name === copy.id.name),
    )
  const hasChanged = (release: Release): boolean =>
    !release.rendersAsDeployed ||
    owedHooks.includes(namespacedName(release)) ||
    copies.some((it) => it.unit === release && isBehind(it))
  // A release that several files hold is synced for each of them, or the first would have the last word.
  const changed = new Set(releases.filter(hasChanged).map(namespacedName))
  const isChanged = (unit: Unit | undefined): boolean =>
    unit !== undefined && changed.has(namespacedName(unit))

  const readers = new Set(releases.filter(({ render }) => render?.lookups?.length))
  const writes = [...readers].every(isChanged) ? [] : writesOf(releases.filter(isChanged), paired, state)
  // A chart that looks up what the run writes may render otherwise by its turn, and so write more in turn.
  for (;;) {
    const reader = [...readers].find((it) => looksUp(it, writes, state.discovery))
    if (!reader) return releases.filter((it) => !isChanged(it))
    readers.delete(reader)
    changed.add(namespacedName(reader))
    writes.push(...reader.objects.map(({ id }) => ({ id, by: reader })))
  }
}

function writesOf(units: Unit[], paired: Change[], { discovery }: DesiredState): Write[] {
  const isWritten = (change: Change): boolean =>
    units.some((it) => it === change.drop?.unit) ||
    (units.some((it) => it === change.desired?.unit) && fromManifests(change, '').action !== 'none')
  const namespaces = createdNamespaces({ discovery, units })
  return [
    ...paired.filter(isWritten).map((change) => ({ id: change.id, by: unitOf(change) })),
    ...units.flatMap((by) => by.hooks.map(({ id }) => ({ id, by }))),
    ...namespaces.map((name) => ({
      id: { group: '', kind: 'Namespace', namespace: '', name },
      by: undefined,
    })),
  ]
}

/** A release is rendered before its own writes, so those make no difference to it. */
function looksUp(release: Release, writes: Write[], discovery: Discovery): boolean {
  return (release.render?.lookups ?? []).some((url) => {
    const place = parseApiPath(url.split('?')[0] ?? '')
    const resource = place && discovery.at(place)
    return writes.some(
      ({ id, by }) =>
        resource &&
        by !== release &&
        kindKeyOf(id) === kindKeyOf(resource) &&
        [id.namespace, ''].includes(place.namespace) &&
        [id.name, ''].includes(place.name),
    )
  })
}
