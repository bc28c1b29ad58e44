import { ShipstepError } from '../errors.ts'
import type { ObjectId } from '../objects/object.ts'

/** A reason not to go on. `up` stops at it, and `check` reports it under the same rule. */
export interface Blocker {
  rule:
    | 'helm-settings'
    | 'other-cluster'
    | 'missing-permission'
    | 'stuck-release'
    | 'atomic-adoption'
    | 'not-adoptable'
    | 'apply-conflict'
    | 'invalid-object'
    | 'crd-update'
    | 'fields-at-risk'
  message: string
  fix: string
  object?: ObjectId
}

export class BlockedError extends ShipstepError {
  readonly blockers: Blocker[]

  constructor(blockers: Blocker[]) {
    // Only the rules, since this goes into the ledger and a blocker may quote the server.
    super(
      `Blocked by ${[...new Set(blockers.map(({ rule }) => rule))].join(', ')}`,
      'Clear each blocker, and run this again.',
    )
    this.blockers = blockers
  }
}

export function distinct(blockers: Blocker[]): Blocker[] {
  return [...new Map(blockers.map((blocker) => [JSON.stringify(blocker), blocker])).values()]
}

export function assertUnblocked(blockers: Blocker[]): void {
  if (blockers.length > 0) throw new BlockedError(blockers)
}
