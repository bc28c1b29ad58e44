import { isDeepStrictEqual } from 'node:util'
import type { Difference } from '../../objects/compare.ts'
import { formatPath } from '../../objects/fields/field-path.ts'
import { ancestorsOf } from '../../objects/fields/field-set.ts'
import { releaseId } from '../../objects/helm-metadata.ts'
import { describeObject, groupOf, keyOf, namespacedName } from '../../objects/object.ts'
import { couldBeMaskOf, MASKED, type Secrets } from '../../objects/secrets/secrets.ts'
import { listOf } from '../../util/text.ts'
import type { Unfollowed } from '../diff/change-set.ts'
import { isAsRendered } from '../diff/predict.ts'
import { type Change, isDeleted } from '../model/change.ts'
import { type Finding, planChanged } from '../model/finding.ts'
import type { Action } from '../model/unit.ts'
import type { DueRemedy } from '../remedies/catalogue.ts'
import { isRelease, type Release } from '../sources/helm/release.ts'
import { maskingPath, matchesDigests } from './digests.ts'
import type { ReviewedPlan } from './plan-file.ts'
import {
  type ChangeSummary,
  type FieldSummary,
  type HookSummary,
  ownerOf,
  summarizeChange,
  summarizeHook,
} from './summary.ts'

// A change that goes further than the reviewed plan. Doing less than that plan is allowed.

export interface Deviation {
  change: Change
  finding: Finding
}

type ReviewedChange = ReviewedPlan['changes'][number]
type ReviewedHook = NonNullable<ReviewedPlan['sync']>['hooks'][number]
type ReviewedField = ReviewedChange['fields'][number]
type ReviewedContent = Pick<ReviewedChange, 'action' | 'certain' | 'digest' | 'visibleDigest' | 'fields'>

/** For each action, the reviewed actions that cover it. A failed run may have made the first half of a change. */
const COVERED_BY: Record<ChangeSummary['action'], string[]> = {
  create: ['create', 'recreate', 'update'],
  update: ['update', 'recreate', 'create'],
  recreate: ['recreate'],
  delete: ['delete'],
  keep: ['keep', 'delete'],
}

/** A field that the run would change. `meets` tests whether a printed path overlaps it. */
interface PlannedField extends Partial<FieldSummary> {
  path: string
  value: unknown
  place: string | undefined
  meets: (printed: string) => boolean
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
        const isIt = (reviewedAs: ReviewedHook): boolean =>
          isLike(reviewedAs, now) &&
          couldBeMaskOf(reviewedAs.name ?? '', command) &&
          matchesDigests(reviewedAs, [command, args], secrets, '')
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

/**
 * Blocks the Applications that the reviewed plan followed and this run cannot, since their changes can no longer be
 * checked.
 */
export function noLongerFollowed({ releases }: ReviewedPlan, unfollowed: Unfollowed[]): Finding[] {
  return unfollowed
    .filter(({ id }) => releases.some(({ application }) => application === namespacedName(id)))
    .map(({ id, reason, fix }) => ({
      ...planChanged(`The plan has followed it, and this run cannot: ${reason}`, id),
      fix,
    }))
}

export function findDeviations(reviewed: ReviewedPlan, changes: Change[], secrets: Secrets): Deviation[] {
  const ofReleases = reviewed.changes.filter(({ release }) => release !== null)
  const byKey = new Map(
    ofReleases.map((change) => [`${change.application} ${keyOfReviewed(change)}`, change]),
  )
  // If the reviewed plan skipped a release, a sync of it is covered as long as it changes none of its objects.
  const skipped = new Set(reviewed.sync?.releases.flatMap((it) => (it.action === 'skip' ? it.release : [])))
  const ofSkipped = changes.filter(
    (it) =>
      !it.removal &&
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
  return changes.flatMap((change) => toDeviations(change, ofChange(change)))
}

export function unreviewedHooks(reviewed: ReviewedPlan, hooks: Change[], secrets: Secrets): Deviation[] {
  return hooks.flatMap((hook) => toDeviations(hook, hookDifference(reviewed, hook, secrets)))
}

function toDeviations(change: Change, difference: string | undefined): Deviation[] {
  return difference ? [{ change, finding: planChanged(difference, change.id) }] : []
}

/**
 * Returns a test for the changes whose manifest or deletion differs from the plan before the steps. A reviewed plan
 * cannot bind what a step did to an object.
 */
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

/** Returns the keys of the objects that the reviewed plan deletes or recreates. */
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
  // A retried install continues as an upgrade, with an upgrade's hooks. An older plan file does not list those.
  const ofAction = release?.action === hook.desired?.unit.action ? sync?.hooks : release?.retryHooks
  const known = release?.action === 'skip' ? sync?.skippedHooks : ofAction
  const alike = known?.filter((reviewedAs) => isLike(reviewedAs, now))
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

function isLike(reviewedAs: ReviewedHook, now: Pick<HookSummary, 'release' | 'event' | 'kind'>): boolean {
  return reviewedAs.release === now.release && reviewedAs.event === now.event && reviewedAs.kind === now.kind
}

function differenceFrom(
  reviewedAs: ReviewedContent | undefined,
  change: Change,
  secrets: Secrets,
): string | undefined {
  const { action, desired } = change
  if (action === 'none') return undefined
  const now = summarizeChange(change, secrets, false)
  const fields = change.fields.map(
    (field, index): PlannedField => ({
      ...now.fields[index],
      path: formatPath(field.path),
      value: field.after ?? null,
      place: maskingPath(change.id, field.path),
      meets: overlapTest(field),
    }),
  )

  if (!reviewedAs)
    return `The run would ${action} ${action === 'update' ? listPaths(fields) : 'it'}, which the plan lacks`
  const isSameManifest =
    Boolean((reviewedAs.digest ?? reviewedAs.visibleDigest) && desired) &&
    matchesDigests(reviewedAs, desired?.manifest, secrets, maskingPath(change.id))
  const isCovered = COVERED_BY[action].includes(reviewedAs.action)
  if (!isCovered || (action === 'create' && reviewedAs.action === 'update' && !isSameManifest))
    return `The run would ${action} it, where the plan has ${reviewedAs.action}`
  // The same manifest is enough if the reviewed plan covered the whole object, or could not know its fields.
  if (isSameManifest && (action === 'create' || reviewedAs.action === 'recreate' || !reviewedAs.certain))
    return undefined
  if (action === 'create' && reviewedAs.action === 'recreate' && !reviewedAs.digest && !now.digest)
    return undefined

  return fieldDifferences(reviewedAs, { action, fields, isSameManifest }, secrets)
}

function listPaths(fields: { path: string }[]): string {
  return listOf(fields.map(({ path }) => path))
}

/** Describes how the fields of a change go further than those of its reviewed counterpart, if they do. */
function fieldDifferences(
  reviewedAs: ReviewedContent,
  { action, fields, isSameManifest }: { action: Action; fields: PlannedField[]; isSameManifest: boolean },
  secrets: Secrets,
): string | undefined {
  const reviewed = reviewedAs.fields.flatMap((field) => withFullPaths(field, fields))
  const known = new Map<string, ReviewedField[]>()
  for (const field of reviewed) known.set(field.path, [...(known.get(field.path) ?? []), field])
  const added = fields.filter(
    ({ path, digest, meets }) =>
      !known.has(path) &&
      !(reviewedAs.action === 'create' && !digest && reviewed.some((it) => meets(it.path))),
  )
  // If the manifest is the same, another value comes from an admission webhook that stamps each write, and is allowed.
  const altered = fields.filter(
    ({ path, value, place, volatile }) =>
      !volatile &&
      !isSameManifest &&
      known.get(path)?.every((it) => !matchesDigests(it, value, secrets, place)),
  )
  const lost =
    action === 'create' ? reviewed.filter(({ path }) => !fields.some(({ meets }) => meets(path))) : []
  const parts = [
    added.length > 0 && `change ${listPaths(added)}, which the plan lacks`,
    altered.length > 0 && `give ${listPaths(altered)} another value than the plan`,
    lost.length > 0 && `create it without ${listPaths(lost)}`,
  ].filter(Boolean)
  return parts.length > 0 ? `The run would ${parts.join(', and ')}` : undefined
}

/** Expands a reviewed field whose path has a masked key into each of the candidates that it may stand for. */
function withFullPaths(field: ReviewedField, candidates: { path: string }[]): ReviewedField[] {
  const meant = field.path.includes(MASKED)
    ? candidates.filter(({ path }) => couldBeMaskOf(field.path, path))
    : []
  return meant.length > 0 ? meant.map(({ path }) => ({ ...field, path })) : [field]
}

/**
 * Returns a test of whether a printed path is this field's, an ancestor's or a descendant's. It compares text, since a
 * dot in such a path may be part of a key.
 */
function overlapTest({ path, after }: Difference): (printed: string) => boolean {
  const outer = new Set([...ancestorsOf(path), path].map(formatPath))
  const own = formatPath(path)
  const hasParts = typeof after === 'object'
  return (printed) =>
    outer.has(printed) || (hasParts && ['.', '['].some((it) => printed.startsWith(own + it)))
}
