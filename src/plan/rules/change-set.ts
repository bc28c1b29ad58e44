import type { Repairs } from '../../repair/results.ts'
import type { Change } from '../diff/change.ts'
import type { DesiredState, Unit } from '../diff/unit.ts'
import { NO_WEBHOOK_FACTS, type WebhookFacts } from '../diff/webhooks.ts'
import type { Unfollowed } from '../sources/argocd/unit.ts'
import { type LeftBehind, releasesIn } from '../sources/helm/release.ts'
import { type UnservedKind, unservedKinds } from '../sources/helm/unserved.ts'
import { Survey } from './future-state/survey.ts'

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
