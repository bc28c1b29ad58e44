import { isDeepStrictEqual } from 'node:util'
import { formatPath } from '../objects/fields/field-path.ts'
import { ancestorsOf } from '../objects/fields/field-set.ts'
import { releaseId } from '../objects/helm-metadata.ts'
import { describeObject, groupOf, keyOf, namespacedName } from '../objects/object.ts'
import { couldBeMaskOf, MASKED, type Secrets } from '../objects/secrets/secrets.ts'
import { listOf } from '../util/text.ts'
import { type Change, isDeleted } from './diff/change.ts'
import type { Difference } from './diff/compare.ts'
import { isAsRendered } from './diff/predict.ts'
import { fits, placeIn } from './digests.ts'
import type { ReviewedPlan } from './plan-file.ts'
import type { DueRemedy } from './remedies/catalogue.ts'
import { type Finding, planChanged } from './rules/finding.ts'
import type { Unfollowed } from './sources/argocd/unit.ts'
import { isRelease, type Release } from './sources/helm/release.ts'
import { type ChangeSummary, type HookSummary, ownerOf, summarizeChange, summarizeHook } from './summary.ts'

// How a run would go further than the plan that somebody has reviewed. To do less is fine.

export interface Departure {
  change: Change
  finding: Finding
}

type ReviewedChange = ReviewedPlan['changes'][number]
type ReviewedHook = NonNullable<ReviewedPlan['sync']>['hooks'][number]
type ReviewedField = ReviewedChange['fields'][number]
type ReviewedContent = Pick<ReviewedChange, 'action' | 'certain' | 'digest' | 'visibleDigest' | 'fields'>

/** The reviewed actions that cover an action. A failed run may have made the first half of a change. */
const COVERED_BY: Record<ChangeSummary['action'], string[]> = {
  create: ['create', 'recreate', 'update'],
  update: ['update', 'recreate', 'create'],
  recreate: ['recreate'],
  delete: ['delete'],
  keep: ['keep', 'delete'],
}

export function unreviewedWork(
  { sync }: ReviewedPlan,
  releases: Release[],
  remedies: DueRemedy[],
  secrets: Secrets,
): Finding[] {
  const ofRelease = (release: Release): Finding[] => {
    const known = sync?.releases.find((it) => it.release === namespacedName(release))
    if (
      !known ||
      (known.action === 'skip' && !release.isUnchanged) ||
      (known.action === 'uninstall') !== (release.action === 'uninstall')
    )
      return [planChanged(`The plan lacks the ${release.action} of this release`, releaseId(release))]
    return release.settings.helmfileHooks
      .filter(({ event, command, args }) => {
        const now = { release: namespacedName(release), event, kind: 'command' }
        const isIt = (then: ReviewedHook): boolean =>
          isLike(then, now) &&
          couldBeMaskOf(then.name ?? '', command) &&
          fits(then, [command, args], secrets, '')
        return ![sync?.hooks, sync?.applyHooks, sync?.skippedHooks].some((hooks) => hooks?.some(isIt))
      })
      .map(({ event, command }) =>
        planChanged(
          `The plan lacks its ${event} hook ${command}, or has other arguments for it`,
          releaseId(release),
        ),
      )
  }
  const isKnown = ({ do: name, subject }: DueRemedy): boolean =>
    sync?.remedies.some((it) => it.do === name && describeObject(it) === describeObject(subject.id)) ?? false
  return [
    ...releases.flatMap(ofRelease),
    ...remedies
      .filter((it) => !isKnown(it))
      .map((it) => planChanged(`The plan lacks the remedy ${it.do}`, it.subject.id)),
  ]
}

/** The file vouches for what these will do, and the run can no longer tell whether that still holds. */
export function noLongerFollowed({ releases }: ReviewedPlan, unfollowed: Unfollowed[]): Finding[] {
  return unfollowed
    .filter(({ id }) => releases.some(({ application }) => application === namespacedName(id)))
    .map(({ id, reason, fix }) => ({
      ...planChanged(`The plan has followed it, and this run cannot: ${reason}`, id),
      fix,
    }))
}

export function departuresFrom(reviewed: ReviewedPlan, changes: Change[], secrets: Secrets): Departure[] {
  const ofReleases = reviewed.changes.filter(({ release }) => release !== null)
  const byKey = new Map(
    ofReleases.map((change) => [`${change.application} ${keyOfReviewed(change)}`, change]),
  )
  // The file of a plan that has skipped a release covers a sync that leaves its objects as they are rendered.
  const skipped = new Set(reviewed.sync?.releases.flatMap((it) => (it.action === 'skip' ? it.release : [])))
  const ofSkipped = changes.filter(
    (it) =>
      !it.drop &&
      isRelease(it.desired?.unit) &&
      it.desired.unit.isUnchanged &&
      skipped.has(namespacedName(it.desired.unit)),
  )
  const undrifted = new Set(ofSkipped.filter(isAsRendered).map(({ id }) => keyOf(id)))
  const ofChange = (change: Change): string | undefined => {
    if (undrifted.has(keyOf(change.id))) return undefined
    const { release, application } = ownerOf(change)
    // The file binds only the Applications that it has followed. The rules judge the others all the same.
    if (application && !reviewed.releases.some((it) => it.application === application)) return undefined
    const isItsTwin = (it: ReviewedChange): boolean =>
      it.action === 'create' &&
      it.release === release &&
      it.application === application &&
      it.kind === change.id.kind
    if (change.hasVolatileName && ofReleases.some(isItsTwin)) return undefined
    return differenceFrom(byKey.get(`${application} ${keyOf(change.id)}`), change, secrets)
  }
  return changes.flatMap((change) => departure(change, ofChange(change)))
}

export function unreviewedHooks(reviewed: ReviewedPlan, hooks: Change[], secrets: Secrets): Departure[] {
  return hooks.flatMap((hook) => departure(hook, hookDifference(reviewed, hook, secrets)))
}

function departure(change: Change, difference: string | undefined): Departure[] {
  return difference ? [{ change, finding: planChanged(difference, change.id) }] : []
}

/** A reviewed plan cannot bind what a step has done to an object, only what is applied to it. */
export function newSince(earlier: Change[] = []): (change: Change) => boolean {
  const approved = new Map(earlier.map((change) => [keyOf(change.id), change]))
  return (change) => {
    const known = approved.get(keyOf(change.id))
    return (
      !known ||
      isDeleted(known) !== isDeleted(change) ||
      !isDeepStrictEqual(known.desired?.manifest, change.desired?.manifest)
    )
  }
}

/** The keys of the objects that the plan deletes, be it to create them again. */
export function deletionsIn({ changes }: ReviewedPlan): Set<string> {
  return new Set(
    changes
      .filter(({ action, application }) => !application && ['delete', 'recreate'].includes(action))
      .map(keyOfReviewed),
  )
}

function keyOfReviewed(change: ReviewedChange): string {
  return keyOf({ ...change, group: groupOf(change.apiVersion) })
}

function hookDifference({ sync }: ReviewedPlan, hook: Change, secrets: Secrets): string | undefined {
  const now = summarizeHook(hook, secrets, false)
  const release = sync?.releases.find((it) => it.release === now.release)
  // An install that has begun goes on as an upgrade, with the hooks of one. An older file does not have those.
  const ofAction = release?.action === hook.desired?.unit.action ? sync?.hooks : release?.retryHooks
  const known = release?.action === 'skip' ? sync?.skippedHooks : ofAction
  const alike = known?.filter((then) => isLike(then, now))
  // A file that has no content of its hooks binds only their kinds and events.
  if (!alike || alike.some(({ fields }) => !fields)) return undefined
  const differences = alike
    .filter(({ name, namespace }) => now.volatile || (name === now.name && namespace === now.namespace))
    .map(({ digest, visibleDigest, fields = [] }) =>
      differenceFrom({ action: 'create', certain: true, digest, visibleDigest, fields }, hook, secrets),
    )
  if (differences.length === 0) return `The plan lacks this ${now.event} hook`
  return differences.includes(undefined) ? undefined : differences[0]
}

function isLike(then: ReviewedHook, now: Pick<HookSummary, 'release' | 'event' | 'kind'>): boolean {
  return then.release === now.release && then.event === now.event && then.kind === now.kind
}

function differenceFrom(
  then: ReviewedContent | undefined,
  change: Change,
  secrets: Secrets,
): string | undefined {
  const { action, desired } = change
  if (action === 'none') return undefined
  const now = summarizeChange(change, secrets, false)
  const fields = change.fields.map((field, index) => ({
    ...now.fields[index],
    path: formatPath(field.path),
    value: field.after ?? null,
    place: placeIn(change.id, field.path),
    meets: meetingTest(field),
  }))
  const paths = (some: { path: string }[]): string => listOf(some.map(({ path }) => path))
  if (!then)
    return `The run would ${action} ${action === 'update' ? paths(fields) : 'it'}, which the plan lacks`
  const isSameManifest =
    Boolean((then.digest ?? then.visibleDigest) && desired) &&
    fits(then, desired?.manifest, secrets, placeIn(change.id))
  const isCovered = COVERED_BY[action].includes(then.action)
  if (!isCovered || (action === 'create' && then.action === 'update' && !isSameManifest))
    return `The run would ${action} it, where the plan has ${then.action}`
  // The plan had the whole object, or could not know the fields.
  if (isSameManifest && (action === 'create' || then.action === 'recreate' || !then.certain)) return undefined
  if (action === 'create' && then.action === 'recreate' && !then.digest && !now.digest) return undefined

  const reviewed = then.fields.flatMap((field) => withFullPaths(field, fields))
  const known = new Map<string, ReviewedField[]>()
  for (const field of reviewed) known.set(field.path, [...(known.get(field.path) ?? []), field])
  const added = fields.filter(
    ({ path, digest, meets }) =>
      !known.has(path) && !(then.action === 'create' && !digest && reviewed.some((it) => meets(it.path))),
  )
  // An admission webhook may stamp each write with another value, which is no change of the chart's.
  const altered = fields.filter(
    ({ path, value, place, volatile }) =>
      !volatile && !isSameManifest && known.get(path)?.every((it) => !fits(it, value, secrets, place)),
  )
  const lost =
    action === 'create' ? reviewed.filter(({ path }) => !fields.some(({ meets }) => meets(path))) : []
  const parts = [
    added.length > 0 && `change ${paths(added)}, which the plan lacks`,
    altered.length > 0 && `give ${paths(altered)} another value than the plan`,
    lost.length > 0 && `create it without ${paths(lost)}`,
  ].filter(Boolean)
  return parts.length > 0 ? `The run would ${parts.join(', and ')}` : undefined
}

/** A path in which a key is masked stands for each of these that it may be. */
function withFullPaths(field: ReviewedField, candidates: { path: string }[]): ReviewedField[] {
  const meant = field.path.includes(MASKED)
    ? candidates.filter(({ path }) => couldBeMaskOf(field.path, path))
    : []
  return meant.length > 0 ? meant.map(({ path }) => ({ ...field, path })) : [field]
}

/** Whether a printed path is this field's, holds it, or lies in it. A dot in such a path may be part of a key. */
function meetingTest({ path, after }: Difference): (printed: string) => boolean {
  const outer = new Set([...ancestorsOf(path), path].map(formatPath))
  const own = formatPath(path)
  const hasParts = typeof after === 'object'
  return (printed) =>
    outer.has(printed) || (hasParts && ['.', '['].some((it) => printed.startsWith(own + it)))
}
