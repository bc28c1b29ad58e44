import lte from 'semver/functions/lte.js'
import type { AfterTask } from '../deploy/loop.ts'
import { namespacedName } from '../objects/object.ts'
import {
  type Ledger,
  withCompleted,
  withModuleBegun,
  withModulesRun,
  withReleaseSynced,
  withRollbackPoint,
  withVersion,
} from '../state/ledger/format.ts'
import { joinRollbackPoint, newRollbackPoint, type RollbackPoint } from '../state/ledger/rollback-point.ts'
import { preKey, syncKey, versionInKey } from '../state/ledger/task-key.ts'
import { type PendingWork, pendingUpgrades, withoutStaleSync } from './pending-work.ts'

/** What a run writes in the ledger: as it begins, after each task, and as it ends. */
export interface LedgerUpdates {
  begun: (ledger: Ledger, runId: string) => Ledger
  afterTask: AfterTask
  ended: (ledger: Ledger) => Ledger
}

/**
 * Returns the ledger updates of an upgrade or a sync. `isWhole` means that this run syncs all the releases that are
 * still `unsynced`.
 */
export function upgradeLedgerUpdates(work: PendingWork, unsynced: string[], isWhole: boolean): LedgerUpdates {
  const { command, from, to, records, pre } = work
  const isRecorded = records !== 'nothing'
  const complete = (ledger: Ledger, ...keys: string[]): Ledger =>
    isRecorded ? keys.reduce(withCompleted, ledger) : ledger
  const afterStep = (ledger: Ledger, key: string, wasSkipped: boolean): Ledger => {
    const begun = isRecorded ? withModuleBegun(ledger, versionInKey(key)) : ledger
    const noted = wasSkipped
      ? begun
      : withRollbackPoint(begun, (point) => ({ ...point, steps: [...new Set([...point.steps, key])] }))
    return complete(noted, key, ...(key === pre.at(-1)?.key ? [preKey(to)] : []))
  }

  return {
    begun(current, runId) {
      if (work.isUpToDate) return current
      // The first `up` also records its --from, so that the next needs none.
      const ledger = isRecorded
        ? withModulesRun({ ...withoutStaleSync(current, work), version: from }, [])
        : current
      const partial =
        isRecorded && work.sync && to
          ? { to, synced: ledger.partial?.synced ?? [], remaining: unsynced }
          : ledger.partial
      const fresh = newRollbackPoint(from, command === 'up' ? to : from, ledger.newestModule)
      return complete(
        { ...ledger, partial, rollback: joinRollbackPoint(ledger.rollback, fresh, runId) },
        ...(pre.length === 0 ? [preKey(to)] : []),
      )
    },

    afterTask(ledger, task, wasSkipped) {
      switch (task.kind) {
        case 'release':
          return isRecorded ? withReleaseSynced(ledger, namespacedName(task.release)) : ledger
        case 'helmfile':
          return isWhole ? complete(ledger, syncKey(to, 'helmfile')) : ledger
        case 'step':
          return afterStep(ledger, task.key, wasSkipped)
        default:
          return ledger
      }
    },

    ended(ledger) {
      if (work.isUpToDate || !isWhole || records === 'pre') return ledger
      const versions = work.upgrades.map(({ version }) => version)
      const noted = withModulesRun(ledger, versions)
      const recorded = isRecorded && to ? withVersion(versions.reduce(withModuleBegun, noted), to) : noted
      // A `run` or a `sync` in the midst of an upgrade does not finish that upgrade.
      return withRollbackPoint(recorded, (point) =>
        isRecorded || point.to === recorded.version ? { ...point, state: 'finished' } : point,
      )
    },
  }
}

/** Returns the ledger updates of a rollback. `failedRun` is the run that it follows under --rollback-on-failure. */
export function rollbackLedgerUpdates(point: RollbackPoint, failedRun?: string): LedgerUpdates {
  return {
    // The version goes back first, since from the first write on the cluster no longer has all of the new one.
    begun: (ledger) =>
      point.state === 'rolled-back'
        ? ledger
        : {
            ...ledger,
            version: point.from,
            completed: point.from === point.to ? ledger.completed : pendingSteps(point),
            partial: null,
            rollback: { ...point, state: 'rolling-back' },
          },

    afterTask(ledger, task) {
      if (task.kind !== 'step') return ledger
      const without = (keys: string[]): string[] => keys.filter((key) => key !== task.undoes)
      return withRollbackPoint({ ...ledger, completed: without(ledger.completed) }, (now) => ({
        ...now,
        steps: without(now.steps),
      }))
    },

    ended: (ledger) => ({
      ...ledger,
      completed: ledger.completed.filter((key) => !point.steps.includes(key)),
      runs: ledger.runs.map((run) => (run.id === failedRun ? { ...run, status: 'rolled-back' } : run)),
      newestModule: point.newestModule,
      modules: ledger.modules && {
        ...ledger.modules,
        ran: ledger.modules.ran.filter((it) => !point.from || lte(it, point.from)),
      },
      rollback: {
        ...newRollbackPoint(point.from, point.to, point.newestModule),
        state: 'rolled-back',
        runs: point.runs,
      },
    }),
  }
}

/** Returns the steps that still count as completed, in case somebody goes forward again before they are undone. */
function pendingSteps({ steps, from }: RollbackPoint): string[] {
  return steps.filter((key) => from && pendingUpgrades([{ version: versionInKey(key) }], from).length > 0)
}
