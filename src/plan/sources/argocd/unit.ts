import type { ChartId } from '../../../clients/helm/record-format.ts'
import { type Change, unitOf } from '../../model/change.ts'
import type { Unit } from '../../model/unit.ts'
import { settingsOf } from '../helm/release.ts'
import type { ArgoApplier } from './applier.ts'

/** An Argo CD Application, as a unit. Its name and namespace are its own, and not its destination's. */
export interface FollowedApplication extends Unit {
  kind: 'application'
  applier: ArgoApplier
  /** The release whose sync changes this Application, directly or through other Applications. */
  release: Unit | undefined
  chart?: ChartId
  previousChart?: ChartId
  revisions: SourceRevision[]
  /** The live Application has `selfHeal`, and so reverts edits to its objects. */
  hasSelfHeal: boolean
  /** The Application's last sync has failed, or is being retried. */
  isFailing?: boolean
  /** The name of its AppProject, if that neither exists nor arrives in this run. */
  missingProject?: string
  /** The condition under which Argo CD acts at all, worded to follow "only if". */
  onlyIf?: string
}

/**
 * The commit or version that a source's `targetRevision` resolved to here. Argo CD may find a branch at a later
 * commit.
 */
export interface SourceRevision {
  repoURL: string
  targetRevision: string
  revision: string
}

/** Whether the unit is an Argo CD Application that the plan has followed, which means rendered and compared. */
export function isApplicationUnit(unit: Unit | undefined): unit is FollowedApplication {
  return unit?.kind === 'application'
}

/** Returns the Application that makes a change, or undefined if Argo CD does not make it. */
export function applicationOf(change: Change): FollowedApplication | undefined {
  const unit = unitOf(change)
  return isApplicationUnit(unit) ? unit : undefined
}

/** Whether the helmfile has `installed: false` for this release, or for the release that deletes this Application. */
export function isUninstallAskedFor(unit: Unit): boolean {
  return settingsOf(isApplicationUnit(unit) && unit.action === 'uninstall' ? unit.release : unit)
    .isUninstallAskedFor
}
