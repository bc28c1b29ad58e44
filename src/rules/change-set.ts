import type { Unfollowed } from '../applications/followed.ts'
import type { Change } from '../changes/change.ts'
import type { DesiredState, Unit } from '../changes/unit.ts'
import type { WebhookFacts } from '../changes/webhooks.ts'
import { NO_WEBHOOK_FACTS } from '../changes/webhooks.ts'
import { Survey } from '../outlook/survey.ts'
import type { LeftBehind } from '../releases/release.ts'
import { releasesIn } from '../releases/release.ts'
import type { UnservedKind } from '../releases/unserved.ts'
import { unservedKinds } from '../releases/unserved.ts'
import type { Repairs } from '../repair/results.ts'

/** All that a run will do to the cluster as it is now, with the facts that the rules need. */
export interface ChangeSet extends DesiredState {
  changes: Change[]
  /** The hand-overs that come first. */
  repairs: Repairs
  webhooks: WebhookFacts
  /** For each release, the objects in its record whose API version will not be served. */
  unserved: Map<Unit, UnservedKind[]>
  /** The namespaces that shipstep creates, if Helm must not create any. */
  namespaces?: string[]
  /** It comes from two sets of manifests, and no cluster. */
  isOffline: boolean
  /** Units that do not need each other may be deployed at once. */
  isConcurrent: boolean
  /** The API server was asked for no dry run, since this user may only read. */
  isReadOnly: boolean
  survey: Survey
  leftBehind: LeftBehind[]
  unfollowed: Unfollowed[]
}

/** With none of the facts that take a question to the API server. */
export function changeSetOf({ discovery, units, skipped }: DesiredState, changes: Change[]): ChangeSet {
  const state = { discovery, units, skipped }
  return {
    ...state,
    changes,
    repairs: { atRisk: 'keep', objects: [] },
    webhooks: NO_WEBHOOK_FACTS,
    unserved: new Map(releasesIn(state).map((release) => [release, unservedKinds(state, release)])),
    isOffline: false,
    isConcurrent: false,
    isReadOnly: false,
    leftBehind: [],
    unfollowed: [],
    survey: new Survey(),
  }
}
