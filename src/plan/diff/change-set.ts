import type { NamespacedName, ObjectId } from '../../objects/object.ts'
import type { Repairs } from '../../repair/results.ts'
import type { Change } from '../model/change.ts'
import type { DesiredState, Unit } from '../model/unit.ts'
import { ClusterQueries } from './cluster-queries.ts'
import { type UnservedKind, unservedKinds } from './unserved.ts'
import { NO_WEBHOOK_FACTS, type WebhookFacts } from './webhooks.ts'

/** All that a run will do to the cluster as it is now, with the facts that the rules need. */
export interface ChangeSet extends DesiredState, RemovedReleases {
  changes: Change[]
  /** The hand-overs of field ownership that come before the sync. */
  repairs: Repairs
  webhooks: WebhookFacts
  /** For each release, the objects in its record whose API version will not be served. */
  unserved: Map<Unit, UnservedKind[]>
  /** The namespaces that shipstep creates, if Helm must not create any. */
  namespaces?: string[]
  preview: PreviewMode
  /** Units that do not need each other may be deployed at the same time. */
  isConcurrent: boolean
  queries: ClusterQueries
  unfollowed: Unfollowed[]
}

/** How a plan predicts its changes. In every mode but `dry-run`, they come from the manifests alone. */
export type PreviewMode =
  | 'dry-run'
  /** The user has passed --skip-preview. */
  | 'skipped'
  /** The user may only read, and a dry run needs the permission to write. */
  | 'read-only'
  /** There is no cluster, and older manifests stand in for it. */
  | 'offline'

/** An Application or ApplicationSet of which a plan cannot say what it will change. */
export interface Unfollowed {
  id: ObjectId
  reason: string
  fix: string
  /** What the Application could delete. It is undefined if the Application is followed in part. */
  impact?: { prunes: boolean; claims: number | undefined }
}

/** The releases that have left a helmfile. */
export interface RemovedReleases {
  leftBehind: LeftBehind[]
  /** Those of its inventory that are no longer deployed. */
  gone: string[]
}

/** A deployed release that its helmfile no longer has. */
export interface LeftBehind extends NamespacedName {
  /** The first install that seems to take its place. */
  movedTo?: NamespacedName
}

/** Returns a change set without any of the facts that need a request to the API server. */
export function changeSetOf({ discovery, units, skipped }: DesiredState, changes: Change[]): ChangeSet {
  const state = { discovery, units, skipped }
  return {
    ...state,
    changes,
    repairs: { atRisk: 'keep', objects: [] },
    webhooks: NO_WEBHOOK_FACTS,
    unserved: new Map(
      units
        .filter(({ kind }) => kind === 'release')
        .map((release) => [release, unservedKinds(state, release)]),
    ),
    preview: 'dry-run',
    isConcurrent: false,
    leftBehind: [],
    gone: [],
    unfollowed: [],
    queries: new ClusterQueries(),
  }
}
