import { isDeepStrictEqual } from 'node:util'
import type { Change } from '../changes/change.ts'
import { isDeleted, unitOf } from '../changes/change.ts'
import type { Difference } from '../changes/compare.ts'
import type { DesiredState } from '../changes/unit.ts'
import { ancestorsOf } from '../fields/field-set.ts'
import { groupOf, keyOf, labelOf, nameOf } from '../objects/object.ts'
import type { Release } from '../releases/release.ts'
import { releasesIn } from '../releases/release.ts'
import type { DueRemedy } from '../remedies/catalogue.ts'
import type { Finding } from '../rules/finding.ts'
import { planChanged, releaseId } from '../rules/finding.ts'
import { listOf } from '../rules/wording.ts'
import type { Mask } from '../secrets/secrets.ts'
import type { ReviewedPlan } from './plan-file.ts'
import type { ChangeSummary, Digests, HookSummary } from './summary.ts'
import { printedPath, summarizeChange, summarizeCommands, summarizeHook } from './summary.ts'

// How a run would go further than the plan that somebody has reviewed. To do less is fine.

export interface Departure {
  change: Change
  finding: Finding
}

type ReviewedChange = ReviewedPlan['changes'][number]
type ReviewedField = ReviewedChange['fields'][number]
type ReviewedContent = Pick<ReviewedChange, 'action' | 'certain' | 'fields'> & Pick<ReviewedField, 'digest'>

/** The reviewed actions that cover an action. A failed run may have made the first half of a change. */
const COVERED_BY: Record<ChangeSummary['action'], string[]> = {
  create: ['create', 'recreate', 'update'],
  update: ['update', 'recreate', 'create'],
  recreate: ['recreate'],
  delete: ['delete'],
  keep: ['keep', 'delete'],
}

const UNMASKED: Mask = (value) => value

export function unreviewedWork(
  { sync }: ReviewedPlan,
  state: DesiredState,
  remedies: DueRemedy[],
  mask: Mask,
): Finding[] {
  const ofRelease = (release: Release): Finding[] => {
    const known = sync?.releases.find((it) => it.release === labelOf(release))
    if (!known || (known.action === 'uninstall') !== (release.action === 'uninstall'))
      return [planChanged(`The plan lacks the ${release.action} of this release`, releaseId(release))]
    const plain = summarizeCommands(release, UNMASKED)
    return summarizeCommands(release, mask)
      .filter(
        (now, index) =>
          !sync?.hooks.some(
            (then) => isLike(then, now) && then.name === now.name && isSameValue(then, now, plain[index]),
          ),
      )
      .map(({ event, name }) =>
        planChanged(
          `The plan lacks its ${event} hook ${name}, or has other arguments for it`,
          releaseId(release),
        ),
      )
  }
  const isKnown = ({ do: name, subject }: DueRemedy): boolean =>
    sync?.remedies.some((it) => it.do === name && nameOf(it) === nameOf(subject.id)) ?? false
  return [
    ...releasesIn(state).flatMap(ofRelease),
    ...remedies
      .filter((it) => !isKnown(it))
      .map((it) => planChanged(`The plan lacks the remedy ${it.do}`, it.subject.id)),
  ]
}

export function departuresFrom(
  reviewed: ReviewedPlan,
  changes: Change[],
  hooks: Change[],
  mask: Mask,
): Departure[] {
  const ofReleases = reviewed.changes.filter(({ release }) => release !== null)
  const byKey = new Map(ofReleases.map((change) => [keyOfReviewed(change), change]))
  const ofChange = (change: Change): string | undefined => {
    const unit = unitOf(change)
    const isItsTwin = (it: ReviewedChange): boolean =>
      it.action === 'create' && it.release === (unit && labelOf(unit)) && it.kind === change.id.kind
    if (change.hasVolatileName && ofReleases.some(isItsTwin)) return undefined
    return differenceFrom(byKey.get(keyOf(change.id)), change, mask)
  }
  const departure = (change: Change, difference: string | undefined): Departure[] =>
    difference ? [{ change, finding: planChanged(difference, change.id) }] : []
  return [
    ...hooks.flatMap((hook) => departure(hook, hookDifference(reviewed, hook, mask))),
    ...changes.flatMap((change) => departure(change, ofChange(change))),
  ]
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
    changes.filter(({ action }) => action === 'delete' || action === 'recreate').map(keyOfReviewed),
  )
}

function keyOfReviewed(change: ReviewedChange): string {
  return keyOf({ ...change, group: groupOf(change.apiVersion) })
}

function hookDifference({ sync }: ReviewedPlan, hook: Change, mask: Mask): string | undefined {
  const now = summarizeHook(hook, mask, false)
  // An install that has begun goes on as an upgrade, with the hooks of one.
  if (sync?.releases.find(({ release }) => release === now.release)?.action !== hook.desired?.unit.action)
    return undefined
  const alike = sync?.hooks.filter((then) => isLike(then, now)) ?? []
  // A file that has no content of its hooks binds only their kinds and events.
  if (alike.some(({ fields }) => !fields)) return undefined
  const differences = alike
    .filter(({ name, namespace }) => now.volatile || (name === now.name && namespace === now.namespace))
    .map(({ digest, fields = [] }) =>
      differenceFrom({ action: 'create', certain: true, digest, fields }, hook, mask),
    )
  if (differences.length === 0) return `The plan lacks this ${now.event} hook`
  return differences.includes(undefined) ? undefined : differences[0]
}

function isLike(then: Pick<HookSummary, 'release' | 'event' | 'kind'>, now: HookSummary): boolean {
  return then.release === now.release && then.event === now.event && then.kind === now.kind
}

/** The file has the digest of the whole value, of its visible part, or of none of it. */
function isSameValue(then: Omit<ReviewedField, 'path'>, now: Digests, plain: Digests | undefined): boolean {
  if (then.digest) return then.digest === plain?.digest
  return !then.visibleDigest || then.visibleDigest === now.visibleDigest
}

function differenceFrom(then: ReviewedContent | undefined, change: Change, mask: Mask): string | undefined {
  const { action } = change
  if (action === 'none') return undefined
  const [now, plain] = [summarizeChange(change, mask, false), summarizeChange(change, UNMASKED, false)]
  const paths = (fields: { path: string }[]): string => listOf(fields.map(({ path }) => path))
  if (!then)
    return `The run would ${action} ${action === 'update' ? paths(now.fields) : 'it'}, which the plan lacks`
  const isSameManifest = Boolean(then.digest) && then.digest === plain.digest
  const isCovered = COVERED_BY[action].includes(then.action)
  if (!isCovered || (action === 'create' && then.action === 'update' && !isSameManifest))
    return `The run would ${action} it, where the plan has ${then.action}`
  // The plan had the whole object, or could not know the fields.
  if (isSameManifest && (action === 'create' || then.action === 'recreate' || !then.certain)) return undefined
  if (action === 'create' && then.action === 'recreate' && !then.digest && !now.digest) return undefined

  const known = new Map(then.fields.map((field) => [field.path, field]))
  const meets = change.fields.map((field) => meetingTest(field, mask))
  const added = now.fields.filter(
    ({ path, digest }, index) =>
      !known.has(path) &&
      !(then.action === 'create' && !digest && then.fields.some((it) => meets[index]?.(it.path))),
  )
  // An admission webhook may stamp each write with another value, which is no change of the chart's.
  const altered = now.fields.filter(
    (field, index) =>
      !field.volatile &&
      !isSameManifest &&
      !isSameValue(known.get(field.path) ?? {}, field, plain.fields[index]),
  )
  const lost = action === 'create' ? then.fields.filter(({ path }) => !meets.some((test) => test(path))) : []
  const parts = [
    added.length > 0 && `change ${paths(added)}, which the plan lacks`,
    altered.length > 0 && `give ${paths(altered)} another value than the plan`,
    lost.length > 0 && `create it without ${paths(lost)}`,
  ].filter(Boolean)
  return parts.length > 0 ? `The run would ${parts.join(', and ')}` : undefined
}

/** Whether a printed path is this field's, holds it, or lies in it. A dot in such a path may be part of a key. */
function meetingTest({ path, after }: Difference, mask: Mask): (printed: string) => boolean {
  const outer = new Set([...ancestorsOf(path), path].map((it) => printedPath(it, mask)))
  const own = printedPath(path, mask)
  const hasParts = typeof after === 'object'
  return (printed) =>
    outer.has(printed) || (hasParts && ['.', '['].some((it) => printed.startsWith(own + it)))
}
