import pLimit from 'p-limit'
import type { RunReport } from '../execute/report.ts'
import { unlessForbidden } from '../kube/api-error.ts'
import type { KubeClient } from '../kube/client.ts'
import type { Modules } from '../modules/load.ts'
import { labelOf } from '../objects/object.ts'
import type { Session } from '../session/session.ts'
import { DEFAULT_CONCURRENCY } from '../session/session.ts'
import { listBackups } from '../state/backups.ts'
import { readLease } from '../state/lease.ts'
import { LedgerStore } from '../state/ledger.ts'
import type { SparedObject } from '../state/ledger-format.ts'
import { asEnded, type RunRecord } from '../state/ledger-format.ts'
import type { RollbackPoint } from '../state/rollback-point.ts'
import { modulesFor, pendingUpgrades } from './pending-work.ts'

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
  /** The deletions that the gate has stopped, and that no run has settled yet. */
  spared: RunReport['spared']
  /** The releases that an unfinished upgrade has yet to sync. */
  remaining: string[]
  /** The version of that upgrade. */
  upgradingTo: string | null
  /** What `rollback` would take back. */
  rollback: Pick<RollbackPoint, 'from' | 'to' | 'state' | 'runs'> | null
}

export async function readStatus({ kube, stateNamespace }: Session, modules: Modules): Promise<Status> {
  const lease = await readLease(kube, stateNamespace)
  const { ledger } = await LedgerStore.read(kube, stateNamespace)
  const { version, runs, paused, partial, rollback: point, spared } = ledger
  const { upgrades } = modulesFor(modules, ledger)
  const backups = await unlessForbidden(listBackups(kube, stateNamespace))
  const { holderIdentity: holder, renewTime } = lease?.spec ?? {}
  return {
    version,
    pending: (version ? pendingUpgrades(upgrades, version) : upgrades).map((upgrade) => upgrade.version),
    runs: runs.map((run) => (holder?.startsWith(run.id) ? run : asEnded(run))),
    lock: holder ? { holder, renewedAt: renewTime ?? null } : null,
    restorable: backups?.map(({ runId, objects }) => ({ runId, objects })) ?? null,
    paused: paused.map(({ namespace, name }) => `${namespace}/${name}`),
    spared: (await stillThere(kube, spared)).map(({ release, kind, namespace, name }) => ({
      release: labelOf(release),
      kind,
      namespace,
      name,
    })),
    remaining: partial?.remaining ?? [],
    upgradingTo: partial?.to ?? null,
    rollback:
      point && point.state !== 'rolled-back' && !point.obstacle
        ? { from: point.from, to: point.to, state: point.state, runs: point.runs }
        : null,
  }
}

/** Only the next run takes an object that has gone out of the ledger. */
async function stillThere(kube: KubeClient, spared: SparedObject[]): Promise<SparedObject[]> {
  if (spared.length === 0) return []
  const discovery = await kube.discover()
  const isThere = async (object: SparedObject): Promise<boolean> => {
    const [resource] = discovery.versionsOf(object)
    const live = resource && (await kube.getMetadata(resource, object))
    return live !== undefined && !live.deletionTimestamp
  }
  const answers = await pLimit(DEFAULT_CONCURRENCY).map(spared, (it) => unlessForbidden(isThere(it)))
  return spared.filter((_, index) => answers[index] ?? true)
}
