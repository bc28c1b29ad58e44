import { unlessForbidden } from '../kube/api-error.ts'
import type { Upgrade } from '../modules/define.ts'
import type { Session } from '../session/session.ts'
import { listBackups } from '../state/backups.ts'
import { readLease } from '../state/lease.ts'
import { LedgerStore } from '../state/ledger.ts'
import { asEnded, type RunRecord } from '../state/ledger-format.ts'
import type { RollbackPoint } from '../state/rollback-point.ts'
import { pendingUpgrades } from './agenda.ts'

export interface Status {
  version: string | null
  /** With no deployed version on record, every module. */
  pending: string[]
  /** Newest first. */
  runs: RunRecord[]
  lock: { holder: string; renewedAt: string | null } | null
  /** Null for a user who may not list Secrets. */
  restorable: { runId: string; objects: number }[] | null
  /** Applications whose auto-sync a run has turned off. */
  paused: string[]
  /** The releases that an unfinished upgrade has yet to sync. */
  remaining: string[]
  /** The version of that upgrade. */
  upgradingTo: string | null
  /** What `rollback` would take back. */
  rollback: Pick<RollbackPoint, 'from' | 'to' | 'state' | 'runs'> | null
}

export async function readStatus({ kube, stateNamespace }: Session, upgrades: Upgrade[]): Promise<Status> {
  const lease = await readLease(kube, stateNamespace)
  const {
    version,
    runs,
    paused,
    partial,
    rollback: point,
  } = (await LedgerStore.read(kube, stateNamespace)).ledger
  const backups = await unlessForbidden(listBackups(kube, stateNamespace))
  const { holderIdentity: holder, renewTime } = lease?.spec ?? {}
  return {
    version,
    pending: (version ? pendingUpgrades(upgrades, version) : upgrades).map((upgrade) => upgrade.version),
    runs: runs.map((run) => (holder?.startsWith(run.id) ? run : asEnded(run))),
    lock: holder ? { holder, renewedAt: renewTime ?? null } : null,
    restorable: backups?.map(({ runId, objects }) => ({ runId, objects })) ?? null,
    paused: paused.map(({ namespace, name }) => `${namespace}/${name}`),
    remaining: partial?.remaining ?? [],
    upgradingTo: partial?.to ?? null,
    rollback:
      point && point.state !== 'rolled-back' && !point.obstacle
        ? { from: point.from, to: point.to, state: point.state, runs: point.runs }
        : null,
  }
}
