import type { AfterTask } from '../deploy/loop.ts'
import { namespacedName } from '../objects/object.ts'
import { syncKey } from '../plan/task.ts'
import {
  type Ledger,
  versionInKey,
  withCompleted,
  withModuleBegun,
  withModulesRun,
  withReleaseSynced,
  withRollbackPoint,
  withVersion,
} from '../state/ledger/format.ts'
import { joinRollbackPoint, newRollbackPoint } from '../state/ledger/rollback-point.ts'
import { type PendingWork, preKey, withoutStaleSync } from './pending-work.ts'

/** What a run writes in the ledger: as it begins, after each task, and as it ends. */
export interface LedgerEntries {
  begun: (ledger: Ledger, runId: string) => Ledger
  afterTask: AfterTask
  ended: (ledger: Ledger) => Ledger
}

/** An upgrade `isWhole` if this run syncs all the releases that are still `unsynced`. */
export function upgradeEntries(work: PendingWork, unsynced: string[], isWhole: boolean): LedgerEntries {
  const { command, from, to, records, pre } = work
  const isRecorded = records !== 'nothing'
  const complete = (ledger: Ledger, ...keys: string[]): Ledger =>
    isRecorded ? keys.reduce(withCompleted, ledger) : ledger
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
      const { kind, key } = task
      if (kind === 'release')
        return isRecorded ? withReleaseSynced(ledger, namespacedName(task.release)) : ledger
      if (kind === 'helmfile') return isWhole ? complete(ledger, syncKey(to, 'helmfile')) : ledger
      if (kind !== 'step') return ledger
      const begun = isRecorded ? withModuleBegun(ledger, versionInKey(key)) : ledger
      const noted = wasSkipped
        ? begun
        : withRollbackPoint(begun, (point) => ({ ...point, steps: [...new Set([...point.steps, key])] }))
      return complete(noted, key, ...(key === pre.at(-1)?.key ? [preKey(to)] : []))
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
