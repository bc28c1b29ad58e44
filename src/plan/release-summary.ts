import { namespacedName, type ObjectId } from '../objects/object.ts'
import type { Mask } from '../objects/secrets/secrets.ts'
import { type Change, unitOf } from './diff/change.ts'
import { type ImageChange, imageChanges, restartsPods } from './diff/rollout.ts'
import { type FollowedApplication, isFollowed, type SourceRevision } from './sources/argocd/unit.ts'
import type { Release } from './sources/helm/release.ts'

/** What a person wants to know of a release, or of an Argo CD Application, before approving it. */
export interface ReleaseSummary {
  release: string
  /** `skip` if it has no change under --changed-only, or the run has ended without coming to it. */
  action: Release['action'] | 'skip'
  /** The chart's versions. Null where it is not installed. */
  fromChart: string | null
  toChart: string | null
  /** The workloads whose Pods are replaced. */
  restarts: Omit<ObjectId, 'group'>[]
  images: ImageChange[]
  /** These three are there if it is an Application. The first repeats `release`. */
  application?: string
  revisions?: SourceRevision[]
  hooks?: { event: string; kind: string; name: string }[]
}

export function summarizeSkipped(release: Release): ReleaseSummary {
  const chart = release.previousChart?.version ?? null
  return {
    release: namespacedName(release),
    action: 'skip',
    fromChart: chart,
    toChart: chart,
    restarts: [],
    images: [],
  }
}

export function summarizeRelease(
  release: Release | FollowedApplication,
  changes: Change[],
  mask: Mask,
): ReleaseSummary {
  const own = changes.filter((change) => unitOf(change) === release)
  return {
    release: namespacedName(release),
    action: release.action,
    fromChart: release.previousChart?.version ?? null,
    toChart: release.chart?.version ?? null,
    restarts: own
      .filter(restartsPods)
      .map(({ id: { kind, namespace, name } }) => ({ kind, namespace, name })),
    images: mask(imageChanges(own)),
    ...(isFollowed(release) && {
      application: namespacedName(release),
      revisions: mask(release.revisions),
      hooks: release.hooks.map(({ event, id: { kind, name } }) => ({ event, kind, name })),
    }),
  }
}
