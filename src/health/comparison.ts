import { isUnhealthy } from '../objects/status.ts'
import { type BaselineHealth, type BaselineLookup, fingerprintOf, specHash } from './baseline.ts'
import { type Health, timeOf } from './health.ts'
import type { PresentResult } from './read-target.ts'

// How an object is held against its baseline, where that depends on whose object it is.

/**
 * A bystander goes by its generation, since the new CRD may show the same spec in another form. Without a status
 * subresource, though, each new status is a new generation.
 */
export function hashOf({ target, live }: PresentResult): string {
  const { uid, generation, managedFields = [] } = live.metadata
  const goesByGeneration =
    target.role === 'bystander' && managedFields.some((it) => it.subresource === 'status')
  return goesByGeneration ? fingerprintOf([uid, generation]) : specHash(live)
}

/** Whether a bystander's spec has changed, other than by its operator filling in a default. */
export function isEditedByOthers(found: PresentResult, before: BaselineLookup): boolean {
  const { target, live } = found
  const earlier = target.role === 'bystander' ? before(target.id) : undefined
  if (!earlier || earlier.fingerprint === hashOf(found)) return false
  const writes = (live.metadata.managedFields ?? []).toSorted(
    (one, other) => timeOf(one.time) - timeOf(other.time),
  )
  const { manager } = writes.findLast(({ fieldsV1 }) => fieldsV1?.['f:spec']) ?? {}
  // A person's kubectl may write a status too.
  const isOperator =
    !manager?.startsWith('kubectl') &&
    writes.some((it) => it.manager === manager && it.fieldsV1?.['f:status'])
  return !isOperator || isUnhealthy(earlier.status)
}

/**
 * Returns an object's baseline. An operator keeps replacing the parts of what is broken, so a part that was unhealthy,
 * or is new to an unhealthy owner, counts as unchanged for as long as its owner is.
 */
export function baselineOf(
  part: PresentResult,
  owner: PresentResult | undefined,
  before: BaselineLookup,
): BaselineHealth | undefined {
  const [own, ofOwner] = [before(part.target.id), owner && before(owner.target.id)]
  if (!owner || ofOwner?.fingerprint !== hashOf(owner)) return own
  const earlier = own ?? ofOwner
  return isUnhealthy(earlier.status) ? { ...earlier, fingerprint: hashOf(part) } : own
}

/** Returns an object's health, without what cannot fairly be held against the run if it is a bystander. */
export function attributedHealth(
  found: PresentResult,
  health: Health,
  before: BaselineLookup | undefined,
): Health {
  if (!before || found.target.role !== 'bystander') return health
  if (isEditedByOthers(found, before))
    return { status: 'unknown', summary: 'something else has changed it during this run' }
  // The new operator may only be the first to report on it.
  return health.status === 'progressing' && before(found.target.id)?.status === 'unknown'
    ? { status: 'unknown', summary: `${health.summary}, and it was not known to be healthy before` }
    : health
}
