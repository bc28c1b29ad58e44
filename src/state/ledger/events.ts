import type { PausedAutoSync } from '../../clients/argocd/sync-policy.ts'
import type { NamespacedName } from '../../objects/object.ts'
import type { CopyOrigin } from '../copies.ts'
import type { Baseline } from './baselines.ts'
import type { Deploy, DeployedRelease, RevisionId } from './deploy.ts'
import type { SparedObject } from './format.ts'
import type { HelmfileInventory } from './inventories.ts'
import type { RenderCacheEntry } from './render-cache.ts'
import type { RunRecord } from './run-record.ts'
import type { SecretSources } from './secret-sources.ts'

/** What a run sets out to do, as far as the ledger cares. */
export interface RunAim
  extends Pick<Deploy, 'from' | 'to' | 'helmfile' | 'environment' | 'helmDriver' | 'intent'> {
  command: 'up' | 'run' | 'sync'

  /** The run has `pre` steps to do, so that whatever was synced before them has to be synced again. */
  hasPreSteps: boolean
  /** The releases that it has selected, as `namespace/name`. */
  selected: string[]
  /** None of them has changed. */
  isIdle: boolean
  /** The releases that an upgrade has yet to sync, selected or not. It is absent if the run has no such sync. */
  unsynced?: string[]
  installed: Deploy['installed']
}

/** A release for which Helm is about to be called. `before` is the revision that is deployed now. */
export interface PlannedRelease
  extends Omit<
    DeployedRelease,
    'after' | 'stage' | 'fault' | 'lastGood' | 'wasUnhealthy' | 'savedRecord' | 'isInFlight'
  > {
  /** The release is as the last deploy that touched it has left it. */
  isAsLeft: boolean
  /** The sync is to make a revision that equals the deployed one. */
  isUnchanged: boolean
}

export interface SeenRevision extends RevisionId {
  status: string
  runId?: string
}

/** All that can change the ledger. `nextLedger` says how. Releases in lists are named as `namespace/name`. */
export type LedgerEvent =
  /** The run's record begins, or has grown. */
  | { type: 'run-recorded'; run: RunRecord }
  | { type: 'deploy-began'; aim: RunAim }
  | { type: 'environment-accepted'; environment: string }
  | { type: 'rollback-began'; deployRun: string }
  | { type: 'baseline-read'; baselines: Baseline[] }
  | { type: 'step-began' }
  /** `key` is that of the step, also if its `undo` has ended. An upgrade's step is `completed` even if it was skipped. */
  | { type: 'step-ended'; key: string; outcome: 'ran' | 'skipped' | 'undone'; completes: string[] }
  /** A step made a call after it had ended, so it has to run again. */
  | { type: 'step-outlived'; key: string }
  | {
      type: 'sync-planned'
      releases: PlannedRelease[]
      facts: Pick<Deploy, 'adopted' | 'recreated' | 'overwritten' | 'deletedData' | 'crds'>
      secretSources: [release: string, SecretSources][]
    }
  /** These releases are from that helmfile, and the `gone` ones have left it. */
  | { type: 'helmfile-read'; inventory: HelmfileInventory; releases: string[]; gone: string[] }
  | { type: 'releases-skipped'; revisions: Record<string, string> }
  | { type: 'renders-cached'; entries: RenderCacheEntry[] }
  /** Helm is started for the release, or a remedy writes to one of its objects. */
  | { type: 'release-started'; release: NamespacedName; by: 'helm' | 'remedy' }
  /** Helm's records of a release, newest first, as they are after a call, or after a run that was cut off. */
  | { type: 'release-seen'; release: NamespacedName; revisions: SeenRevision[] }
  | { type: 'hooks-finished'; releases: string[] }
  | { type: 'verified'; hasPassed: boolean; releases: string[]; failing: string[]; damaged: string[] }
  /** The run has done all its tasks. `records` says whether its upgrade, or its deploy, ends with that. */
  | { type: 'work-done'; records: 'version' | 'deploy' | 'nothing'; modules: string[] }
  | { type: 'rollback-done'; failedRun?: string }
  | { type: 'run-ended'; hasChanged: boolean }
  | { type: 'copied'; copy: NamespacedName; origin: CopyOrigin }
  | { type: 'spared'; object: SparedObject }
  | { type: 'spared-settled' }
  | { type: 'auto-sync'; paused: PausedAutoSync; isPaused: boolean }
  | { type: 'recreation'; copy: NamespacedName; isUnderWay: boolean }

export type EventOf<Type extends LedgerEvent['type']> = Extract<LedgerEvent, { type: Type }>

/** Where a part of a run reports what it does. */
export interface LedgerRecorder {
  /** Notes an event, which is stored with the next that is recorded. */
  note(event: LedgerEvent): void
  /** Notes an event, and returns once the cluster has it. */
  record(event: LedgerEvent): Promise<void>
}
