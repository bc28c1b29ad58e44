import type { Change } from '../changes/change.ts'
import type { PendingWork } from '../commands/pending-work.ts'
import type { ClusterIdentity } from '../execute/report.ts'
import type { PinnedContext } from '../kube/kubeconfig.ts'
import { groupOf, keyOf, labelOf, nameOf } from '../objects/object.ts'
import type { Judgement } from '../remedies/catalogue.ts'
import type { Finding } from '../rules/finding.ts'
import { planChanged, releaseId } from '../rules/finding.ts'
import { listOf } from '../rules/wording.ts'
import type { Mask } from '../secrets/secrets.ts'
import type { ReviewedPlan } from './plan-file.ts'
import type { ChangeSummary, FieldSummary } from './summary.ts'
import { summarizeChanges } from './summary.ts'

// How a run would go further than the plan that somebody has reviewed. To do less is fine.

export interface Departure {
  change: Change
  finding: Finding
}

type ReviewedChange = ReviewedPlan['changes'][number]

/** The reviewed actions that cover an action. A failed run may have made the first half of a change. */
const COVERED_BY: Record<ChangeSummary['action'], string[]> = {
  create: ['create', 'recreate', 'update'],
  update: ['update', 'recreate', 'create'],
  recreate: ['recreate'],
  delete: ['delete'],
  keep: ['keep', 'delete'],
}

export function otherRun(
  reviewed: ReviewedPlan,
  { command, from, to, pre, post, sync, isUpToDate }: PendingWork,
  context: PinnedContext,
): Finding[] {
  if (reviewed.command !== command) {
    const finding = planChanged(`The plan was made for \`${reviewed.command}\`, and this is \`${command}\``)
    const lackedFrom = command === 'up' && reviewed.from === null
    return [lackedFrom ? { ...finding, fix: 'Make a new plan with --from, and have it reviewed.' } : finding]
  }
  const journey = (from: string | null, to: string | null): string =>
    from === to ? `at ${to ?? 'no version'}` : `from ${from} to ${to}`
  if (reviewed.to !== to || (reviewed.from !== from && !isUpToDate))
    return [
      planChanged(
        `The plan was made ${journey(reviewed.from, reviewed.to)}, and this run is ${journey(from, to)}`,
      ),
    ]
  // With nothing to do there is no pre-flight, which would have compared more than the address.
  if (isUpToDate)
    return otherCluster(reviewed, { context: context.name, server: context.cluster.server, uid: null })
  const known = reviewed.steps.map(({ key }) => key)
  const steps = [...pre, ...post].map(({ key }) => key).filter((key) => !known.includes(key))
  return [
    ...(steps.length > 0 ? [planChanged(`The plan lacks the step ${listOf(steps)}`)] : []),
    ...(sync && !reviewed.sync ? [planChanged('The plan has no sync')] : []),
  ]
}

/** One cluster may have several addresses, and one address may lead to another cluster tomorrow. */
export function otherCluster({ cluster }: ReviewedPlan, here: ClusterIdentity): Finding[] {
  const isSame = cluster.uid && here.uid ? cluster.uid === here.uid : cluster.server === here.server
  return isSame
    ? []
    : [planChanged(`The plan was made for another cluster, ${cluster.context} (${cluster.server})`)]
}

export function unreviewedWork({ sync }: ReviewedPlan, { forecast, remedies }: Judgement): Finding[] {
  return [
    ...forecast.units.flatMap((release) => {
      const label = labelOf(release)
      const known = sync?.releases.find((it) => it.release === label)
      if (!known || (known.action === 'uninstall') !== (release.action === 'uninstall'))
        return [planChanged(`The plan lacks the ${release.action} of this release`, releaseId(release))]
      // An install that has begun goes on as an upgrade, with the hooks of one.
      const hooks = (known.action === release.action ? release.hooks : []).filter(
        ({ event, id }) =>
          !sync?.hooks.some((it) => it.release === label && it.event === event && it.kind === id.kind),
      )
      return hooks.map(({ event, id }) => planChanged(`The plan lacks this ${event} hook`, id))
    }),
    ...remedies
      .filter(
        ({ do: name, subject }) =>
          !sync?.remedies.some((it) => it.do === name && nameOf(it) === nameOf(subject.id)),
      )
      .map(({ do: name, subject }) => planChanged(`The plan lacks the remedy ${name}`, subject.id)),
  ]
}

export function departures(reviewed: ReviewedPlan, changes: Change[], mask: Mask): Departure[] {
  const ofReleases = reviewed.changes.filter(({ release }) => release !== null)
  const byKey = new Map(ofReleases.map((change) => [keyOfReviewed(change), change]))
  return changes.flatMap((change) => {
    const [now] = summarizeChanges([change], mask, false)
    if (!now) return []
    const isItsTwin = (it: ReviewedChange): boolean =>
      it.action === 'create' && it.release === now.release && it.kind === now.kind
    if (now.volatile && ofReleases.some(isItsTwin)) return []
    const difference = differenceFrom(byKey.get(keyOf(change.id)), now)
    return difference ? [{ change, finding: planChanged(difference, change.id) }] : []
  })
}

/** The keys of the objects that the plan deletes, be it to create them again. */
export function deletionsIn({ changes }: ReviewedPlan): Set<string> {
  return new Set(
    changes.filter(({ action }) => action === 'delete' || action === 'recreate').map(keyOfReviewed),
  )
}

function keyOfReviewed(change: ReviewedChange): string {
  return keyOf({ ...change, group: groupOf(change.apiVersion) })
}

function differenceFrom(then: ReviewedChange | undefined, now: ChangeSummary): string | undefined {
  const paths = (fields: FieldSummary[]): string => listOf(fields.map(({ path }) => path))
  if (!then)
    return `The run would ${now.action} ${now.action === 'update' ? paths(now.fields) : 'it'}, which the plan lacks`
  const isSameManifest = then.digest !== undefined && then.digest === now.digest
  const isCovered = COVERED_BY[now.action].includes(then.action)
  if (!isCovered || (now.action === 'create' && then.action === 'update' && !isSameManifest))
    return `The run would ${now.action} it, where the plan has ${then.action}`
  // The plan had the whole object, or could not know the fields.
  if (isSameManifest && (now.action === 'create' || then.action === 'recreate' || !then.certain))
    return undefined
  if (now.action === 'create' && then.action === 'recreate' && !then.digest && !now.digest) return undefined

  const known = new Map(then.fields.map((field) => [field.path, field]))
  const isWithinCreation = ({ path, digest }: FieldSummary): boolean =>
    then.action === 'create' &&
    !digest &&
    then.fields.some((it) => isPrintedWithin(it.path, path) || isPrintedWithin(path, it.path))
  const added = now.fields.filter((field) => !known.has(field.path) && !isWithinCreation(field))
  // An admission webhook may stamp each write with another value, which is no change of the chart's.
  const altered = now.fields.filter(({ path, digest, volatile }) => {
    const was = known.get(path)?.digest
    return was && was !== digest && !volatile && !isSameManifest
  })
  const lost =
    now.action === 'create'
      ? then.fields.filter(
          ({ path }) =>
            !now.fields.some((it) => isPrintedWithin(it.path, path) || isPrintedWithin(path, it.path)),
        )
      : []
  const parts = [
    added.length > 0 && `change ${paths(added)}, which the plan lacks`,
    altered.length > 0 && `give ${paths(altered)} another value than the plan`,
    lost.length > 0 && `create it without ${listOf(lost.map(({ path }) => path))}`,
  ].filter(Boolean)
  return parts.length > 0 ? `The run would ${parts.join(', and ')}` : undefined
}

function isPrintedWithin(path: string, outer: string): boolean {
  return path.startsWith(outer) && /^($|[.[])/.test(path.slice(outer.length))
}
