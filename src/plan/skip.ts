import type { Change } from '../changes/change.ts'
import { parseApiPath } from '../kube/api-path.ts'
import { keyOf, kindKeyOf, labelOf } from '../objects/object.ts'
import type { Release } from '../releases/release.ts'
import { isSkipped, releasesIn } from '../releases/release.ts'
import type { DueRemedy } from '../remedies/catalogue.ts'
import type { ChangeSet } from '../rules/change-set.ts'
import { releaseId } from '../rules/finding.ts'
import { READ_ONLY } from './offline.ts'

/** The releases whose sync would change nothing. `owedHooks` are those whose helmfile hooks have not finished. */
export function skippable(changeSet: ChangeSet, remedies: DueRemedy[], owedHooks: string[]): Release[] {
  const { changes, repairs, unserved } = changeSet
  const releases = releasesIn(changeSet)
  const changing = changes.filter(isAtWork)
  const busy = new Set(
    [...changing.map(({ id }) => id), ...repairs.objects, ...remedies.map(({ subject }) => subject.id)].map(
      keyOf,
    ),
  )
  const dropping = new Set(changing.map(({ drop }) => drop?.unit))
  return releases.filter(
    (release) =>
      release.isAsOnRecord &&
      !release.unrendered &&
      !owedHooks.includes(labelOf(release)) &&
      !dropping.has(release) &&
      !unserved.get(release)?.length &&
      !busy.has(keyOf(releaseId(release))) &&
      !release.objects.some(({ id, origin }) => origin !== 'hook' && busy.has(keyOf(id))) &&
      !releases.some((other) => other !== release && labelOf(other) === labelOf(release)) &&
      !looksUp(release, changing, changeSet),
  )
}

/** Takes their hooks out of the plan, so that no rule judges what will not run. */
export function withSkipped(changes: Change[], skipped: Release[]): Change[] {
  for (const release of skipped) {
    const { hooks, settings } = release
    // helmfile runs `preapply` for unchanged releases too.
    const [staying, helmfileHooks] = [true, false].map((is) =>
      settings.helmfileHooks.filter(({ event }) => (event === 'preapply') === is),
    )
    release.skipped = { hooks, helmfileHooks: helmfileHooks ?? [] }
    release.hooks = []
    release.settings = { ...settings, helmfileHooks: staying ?? [] }
  }
  return changes.filter((change) => !(isOnlyHook(change) && isSkipped(change.hook?.unit)))
}

/** A hook's last run, which only its next one replaces. */
function isOnlyHook({ hook, desired, drop }: Change): boolean {
  return hook !== undefined && !desired && (drop?.isRoutine ?? !drop)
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

/** Whether its chart looks up what this run changes, and so may render otherwise by its turn. */
function looksUp({ render }: Release, changing: Change[], { discovery }: ChangeSet): boolean {
  return (render?.lookups ?? []).some((url) => {
    const place = parseApiPath(url.split('?')[0] ?? '')
    const resource = place && discovery.at(place)
    return changing.some(
      ({ id }) =>
        resource &&
        kindKeyOf(id) === kindKeyOf(resource) &&
        [id.namespace, ''].includes(place.namespace) &&
        [id.name, ''].includes(place.name),
    )
  })
}
