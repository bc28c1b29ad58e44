import type { Change } from '../changes/change.ts'
import { isOnlyHook } from '../changes/change.ts'
import { createdNamespaces } from '../changes/unit.ts'
import { parseApiPath } from '../kube/api-path.ts'
import type { Discovery } from '../kube/discovery.ts'
import type { ObjectId } from '../objects/object.ts'
import { keyOf, kindKeyOf, labelOf } from '../objects/object.ts'
import type { Release } from '../releases/release.ts'
import { isSkipped, releasesIn } from '../releases/release.ts'
import type { DueRemedy } from '../remedies/catalogue.ts'
import type { ChangeSet } from '../rules/change-set.ts'
import { releaseId } from '../rules/finding.ts'
import { READ_ONLY } from './offline.ts'

/** The releases whose sync would change nothing. `owedHooks` are those whose helmfile hooks have not finished. */
export function skippable(changeSet: ChangeSet, remedies: DueRemedy[], owedHooks: string[]): Release[] {
  const { changes, repairs, unserved, discovery } = changeSet
  const releases = releasesIn(changeSet)
  const changing = changes.filter(isAtWork)
  const written = changing.map(({ id }) => id)
  const busy = new Set(
    [...written, ...repairs.objects, ...remedies.map(({ subject }) => subject.id)].map(keyOf),
  )
  const dropping = new Set(changing.map(({ drop }) => drop?.unit))
  const isCalm = (release: Release): boolean =>
    release.isAsOnRecord === true &&
    !owedHooks.includes(labelOf(release)) &&
    !dropping.has(release) &&
    !unserved.get(release)?.length &&
    !busy.has(keyOf(releaseId(release))) &&
    !release.objects.some(({ id, origin }) => origin !== 'hook' && busy.has(keyOf(id))) &&
    !releases.some((other) => other !== release && labelOf(other) === labelOf(release))
  const calm = new Set(releases.filter(isCalm))

  // A chart that looks up what the run writes may render otherwise by its turn, and so write more in turn.
  written.push(...releases.flatMap((it) => (calm.has(it) ? [] : it.hooks.map(({ id }) => id))))
  written.push(
    ...createdNamespaces(changeSet).map((name) => ({ group: '', kind: 'Namespace', namespace: '', name })),
  )
  const unsure = new Set(releases)
  for (;;) {
    const reader = [...unsure].find((it) => looksUp(it, written, discovery))
    if (!reader) return [...calm]
    unsure.delete(reader)
    calm.delete(reader)
    written.push(...reader.objects.map(({ id }) => id))
  }
}

/** Takes their hooks out of the plan, so that no rule judges what will not run. */
export function withSkipped(changeSet: ChangeSet, skipped: Release[]): Change[] {
  const filesAtWork = releasesIn(changeSet).flatMap((it) =>
    skipped.includes(it) ? [] : it.declaration?.file,
  )
  for (const release of skipped) {
    const { hooks, settings, declaration } = release
    // helmfile runs `preapply` for all the releases of a file in which one has changed.
    const staying = settings.helmfileHooks.filter(
      ({ event }) => event === 'preapply' && filesAtWork.includes(declaration?.file),
    )
    release.skipped = {
      hooks,
      helmfileHooks: settings.helmfileHooks.filter((hook) => !staying.includes(hook)),
    }
    release.hooks = []
    release.settings = { ...settings, helmfileHooks: staying }
  }
  return changeSet.changes.filter((change) => !(isOnlyHook(change) && isSkipped(change.hook?.unit)))
}

function isAtWork(change: Change): boolean {
  const {
    action,
    drop,
    hook,
    refusal,
    conflicts,
    foreignOwner,
    wasSpared,
    uncertainty = READ_ONLY,
    before,
  } = change
  if (isOnlyHook(change) || (!before && !change.desired)) return false
  const isDoubtful = uncertainty !== READ_ONLY || before?.metadata.deletionTimestamp
  return (
    action !== 'none' ||
    conflicts.length > 0 ||
    [drop, hook, refusal, foreignOwner, wasSpared, isDoubtful].some(Boolean)
  )
}

function looksUp({ render }: Release, objects: ObjectId[], discovery: Discovery): boolean {
  return (render?.lookups ?? []).some((url) => {
    const place = parseApiPath(url.split('?')[0] ?? '')
    const resource = place && discovery.at(place)
    return objects.some(
      (id) =>
        resource &&
        kindKeyOf(id) === kindKeyOf(resource) &&
        [id.namespace, ''].includes(place.namespace) &&
        [id.name, ''].includes(place.name),
    )
  })
}
