import lte from 'semver/functions/lte.js'
import { versionInKey, withRollbackPoint } from '../state/ledger/format.ts'
import { newRollbackPoint, type RollbackPoint } from '../state/ledger/rollback-point.ts'
import { pendingUpgrades } from './pending-work.ts'
import type { LedgerEntries } from './upgrade-entries.ts'

/** `failedRun` is the run that asked to be rolled back if it failed. */
export function rollbackEntries(point: RollbackPoint, failedRun?: string): LedgerEntries {
  return {
    // The version goes back first, since from the first write on the cluster no longer has the new one whole.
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

/** Until it is undone a step counts as completed, should somebody go forward again instead. */
function pendingSteps({ steps, from }: RollbackPoint): string[] {
  return steps.filter((key) => from && pendingUpgrades([{ version: versionInKey(key) }], from).length > 0)
}
