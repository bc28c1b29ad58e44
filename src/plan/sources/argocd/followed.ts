import type { ChartId } from '../../../clients/helm/record-format.ts'
import type { ObjectId } from '../../../objects/object.ts'
import { type Change, unitOf } from '../../diff/change.ts'
import type { Unit } from '../../diff/unit.ts'
import { settingsOf } from '../helm/release.ts'
import { ArgoApplier } from './applier.ts'

/** An Argo CD Application, as a unit. Its name and namespace are its own, and not its destination's. */
export interface FollowedApplication extends Unit {
  applier: ArgoApplier
  /** The release whose sync sets it off, be it through other Applications. */
  release: Unit | undefined
  chart?: ChartId
  previousChart?: ChartId
  revisions: SourceRevision[]
  /** As it is now, it puts back what somebody changes in its objects. */
  healsItself: boolean
  /** Its last sync has failed, or is being tried again. */
  isFailing?: boolean
  /** The name of its AppProject, if that neither exists nor arrives in this run. */
  missingProject?: string
  /** What it takes for Argo CD to act on it at all, worded to follow "only if". */
  proviso?: string
}

/** What a source's `targetRevision` has come to here. Argo CD may find a branch at a later commit. */
export interface SourceRevision {
  repoURL: string
  targetRevision: string
  revision: string
}

/** An Application or ApplicationSet of which a plan cannot say what it will change. */
export interface Unfollowed {
  id: ObjectId
  reason: string
  fix: string
  /** Undefined if it is followed in part. */
  stakes?: { prunes: boolean; claims: number | undefined }
}

export function isFollowed(unit: Unit | undefined): unit is FollowedApplication {
  return unit?.applier instanceof ArgoApplier
}

/** Undefined unless it is Argo CD that makes the change. */
export function applicationOf(change: Change): FollowedApplication | undefined {
  const unit = unitOf(change)
  return isFollowed(unit) ? unit : undefined
}

/** Whether the helmfile has `installed: false` for it, or for the release with which it is deleted. */
export function isUninstallAskedFor(unit: Unit): boolean {
  return settingsOf(isFollowed(unit) && unit.action === 'uninstall' ? unit.release : unit).isUninstallAskedFor
}
