import pLimit from 'p-limit'
import { unlessForbidden } from '../clients/kube/api-error.ts'
import type { KubeClient } from '../clients/kube/client.ts'
import { readJournal } from '../deploy/recover.ts'
import type { RunReport } from '../deploy/report/report.ts'
import { namespacedName } from '../objects/object.ts'
import { loadModules, type Modules } from '../plan/modules/load.ts'
import { listBackups } from '../state/backups.ts'
import { type CopySummary, listCopies, summarizeCopy } from '../state/copies.ts'
import { type Deploy, hasChanged, touchedReleases } from '../state/ledger/deploy.ts'
import type { Ledger, SparedObject } from '../state/ledger/format.ts'
import { areAllOfOneHelmfile } from '../state/ledger/history.ts'
import { markInterrupted, type RunRecord } from '../state/ledger/run-record.ts'
import { LedgerStore } from '../state/ledger/store.ts'
import { isHelmfileKey } from '../state/ledger/task-key.ts'
import { type Lease, readLease } from '../state/lock/lease.ts'
import { DEFAULT_CONCURRENCY, type Session, type SessionConfig } from '../state/session.ts'
import { ShipstepError } from '../util/errors.ts'
import { listOf } from '../util/text.ts'
import { connect } from './connect.ts'
import { modulesFor, pendingUpgrades } from './pending-work.ts'

export interface Status {
  version: string | null
  /** The run that recorded the version had no sync, and shipstep has made none since. */
  isUnsynced: boolean
  /** The pending modules, which are all of them if no version is on record. */
  pending: string[]
  /** The history of runs, newest first. */
  runs: RunRecord[]
  lock: { holder: string; renewedAt: string | null } | null
  /** The runs that have backups, or null for a user who may not list Secrets. */
  restorable: { runId: string; objects: number }[] | null
  /** Applications whose auto-sync a run has turned off. */
  paused: string[]
  /** The deletions that the gate has stopped, and that no run has settled yet. */
  spared: RunReport['spared']
  /** The copies of values that runs have deleted or overwritten. */
  copies: CopySummary[]
  /** The namespaces that may have more copies, but in which this user may not list Secrets. */
  copyGaps: string[]
  /** The releases that an unfinished upgrade has yet to sync. */
  remaining: string[]
  /** The version of that upgrade. */
  upgradingTo: string | null
  /** What a bare `rollback` would take back. */
  rollback: Pick<Deploy, 'from' | 'to' | 'state' | 'runs'> | null
  /** The deploys that have changed something, newest first. */
  deploys: (Pick<Deploy, 'from' | 'to' | 'state' | 'runs'> & {
    file: string | null
    environment: string | null
    releases: string[]
  })[]
}

export async function readProjectStatus(
  config: SessionConfig,
  modulesFolder: string | undefined,
): Promise<Status> {
  const modules = await loadModules(modulesFolder, config.signal)
  const status = await readStatus(await connect(config), modules)
  for (const { file, message } of pendingUpgrades(modules.strays, status.version ?? '0.0.0'))
    config.log.warn(`${file}: ${message}.`)
  return status
}

async function readStatus(session: Session, modules: Modules): Promise<Status> {
  const { kube, stateNamespace } = session
  const [{ lease, ledger }, backups] = await Promise.all([
    readLockAndLedger(session),
    unlessForbidden(listBackups(kube, stateNamespace)),
  ])
  const { version, runs, paused, partial, spared } = ledger
  const deploys = ledger.deploys.filter(hasChanged)
  const [newest] = areAllOfOneHelmfile(ledger, deploys) ? deploys : []
  const { upgrades } = modulesFor(modules, ledger)
  const copies = await pLimit(session.readConcurrency).map(ledger.copyNamespaces, (it) =>
    unlessForbidden(listCopies(kube, it)),
  )
  const { holderIdentity: holder, renewTime } = lease?.spec ?? {}
  return {
    version,
    isUnsynced: isUnsynced(version, runs),
    pending: (version ? pendingUpgrades(upgrades, version) : upgrades).map((upgrade) => upgrade.version),
    runs: runs.map((run) => withCurrentStatus(run, holder)),
    lock: holder ? { holder, renewedAt: renewTime ?? null } : null,
    restorable: backups?.map(({ runId, objects }) => ({ runId, objects })) ?? null,
    paused: paused.map(({ namespace, name }) => `${namespace}/${name}`),
    spared: (await readExistingSpared(kube, spared)).map(({ release, kind, namespace, name }) => ({
      release: namespacedName(release),
      kind,
      namespace,
      name,
    })),
    copies: copies.flatMap((it) => it ?? []).map(summarizeCopy),
    copyGaps: ledger.copyNamespaces.filter((_, index) => !copies[index]),
    remaining: partial?.remaining ?? [],
    upgradingTo: partial?.to ?? null,
    rollback: newest && newest.state !== 'rolled-back' && !newest.obstacle ? outlineOf(newest) : null,
    deploys: deploys.map((it) => ({
      ...outlineOf(it),
      file: it.helmfile?.file ?? null,
      environment: it.environment,
      releases: touchedReleases(it),
    })),
  }
}

/** Reads the lock first, or a run that ends between the two reads would seem to have been cut off. */
async function readLockAndLedger(session: Session): Promise<{ lease: Lease | undefined; ledger: Ledger }> {
  const lease = await readLease(session.kube, session.stateNamespace)
  return { lease, ledger: (await readJournal(session)).ledger }
}

function outlineOf({ from, to, state, runs }: Deploy): NonNullable<Status['rollback']> {
  return { from, to, state, runs }
}

export async function readRun({ kube, stateNamespace }: Session, id: string): Promise<RunRecord> {
  const lease = await readLease(kube, stateNamespace)
  const { runs } = (await LedgerStore.read(kube, stateNamespace)).ledger
  const run = runs.find((it) => it.id === id)
  if (run) return withCurrentStatus(run, lease?.spec?.holderIdentity)
  throw new ShipstepError(
    `The ledger has no run "${id}"`,
    runs.length > 0
      ? `It has these: ${listOf(
          runs.map((it) => it.id),
          Infinity,
        )}.`
      : 'It has none at all. Check --context and --state-namespace.',
  )
}

function isUnsynced(version: string | null, runs: RunRecord[]): boolean {
  const since = runs.filter(({ to }) => to === version)
  return (
    since.some(({ command, status }) => command === 'up' && status === 'succeeded') &&
    !since.some(({ steps }) => steps.some(({ key, status }) => isHelmfileKey(key) && status === 'succeeded'))
  )
}

/** Marks a run as interrupted unless it holds the lock. An automatic rollback holds it under the failed run's id. */
function withCurrentStatus(run: RunRecord, holder: string | undefined): RunRecord {
  return holder && run.id.startsWith(holder.split(' ')[0] ?? '') ? run : markInterrupted(run)
}

/** Drops the spared objects that no longer exist, since only the next run takes them out of the ledger. */
async function readExistingSpared(kube: KubeClient, spared: SparedObject[]): Promise<SparedObject[]> {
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
