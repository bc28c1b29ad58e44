import gt from 'semver/functions/gt.js'
import lte from 'semver/functions/lte.js'
import { keyOf, namespacedName } from '../../objects/object.ts'
import { ShipstepError } from '../../util/errors.ts'
import { union, without } from '../../util/lists.ts'
import { RECORD_ORIGIN } from '../copies.ts'
import { withBaselines } from './baselines.ts'
import { type Deploy, EMPTY_DEPLOY, hasChanged, isTouched, isUpgrade } from './deploy.ts'
import type { EventOf, LedgerEvent, RunAim } from './events.ts'
import type { Ledger, SparedObject } from './format.ts'
import { deploysWithAim, openUpgrade, presentDeploy, touchedSince, withoutOldestDeploy } from './history.ts'
import { withInventory } from './inventories.ts'
import {
  withPresent,
  withReleaseSeen,
  withReleaseStarted,
  withSynced,
  withSyncPlanned,
  withVerdict,
} from './next-releases.ts'
import { withRenderCacheEntries } from './render-cache.ts'
import { withRun } from './run-record.ts'
import { isStepKey, preKey, versionInKey } from './task-key.ts'

const DEPLOYS_KEPT = 20
const RUNS_NAMED = 50
const SPARED_KEPT = 500

/** Returns the ledger after an event. The run that the event is about is the newest in `runs`. */
export function nextLedger(ledger: Ledger, event: LedgerEvent): Ledger {
  const runId = ledger.runs[0]?.id ?? ''
  switch (event.type) {
    case 'run-recorded':
      return { ...ledger, runs: withRun(ledger.runs, event.run) }
    case 'deploy-began':
      return presentDeploy(ledger)
        ? ledger
        : withDeploy(withUpgradeBegun(ledger, event.aim), event.aim, runId, ledger.environment)
    case 'environment-accepted':
      return { ...ledger, environment: event.environment }
    case 'rollback-began':
      return withRollbackBegun(ledger, event.deployRun, runId)
    case 'baseline-read':
      return withPresent(ledger, ({ baselines }) => ({
        baselines: withBaselines(baselines, event.baselines),
      }))
    case 'step-began':
      return withPresent(ledger, ({ changedBy }) => ({ changedBy: union(changedBy, [runId]) }))
    case 'step-ended':
      return withStepEnded(ledger, event)
    case 'step-outlived':
      return { ...ledger, completed: without(ledger.completed, [event.key]) }
    case 'sync-planned':
      return withSyncPlanned(ledger, event)
    case 'helmfile-read':
      return {
        ...ledger,
        helmfiles: withInventory(ledger.helmfiles, event.inventory, event.releases, event.gone),
      }
    case 'releases-skipped':
      return withSynced(ledger, event.revisions)
    case 'renders-cached':
      return { ...ledger, proofs: withRenderCacheEntries(ledger.proofs, event.entries) }
    case 'release-started':
      return withReleaseStarted(ledger, event)
    case 'release-seen':
      return withReleaseSeen(ledger, event)
    case 'hooks-finished':
      return { ...ledger, owedHooks: without(ledger.owedHooks, event.releases) }
    case 'verified':
      return withVerdict(ledger, event)
    case 'work-done':
      return withWorkDone(ledger, event, runId)
    case 'rollback-done':
      return withRollbackDone(ledger, event.failedRun)
    case 'run-ended':
      return withRunEnded(ledger, event.hasChanged ? undefined : runId)
    case 'copied':
      return withCopy(ledger, event)
    case 'spared':
      return withSpared(ledger, event.object)
    case 'spared-settled':
      return { ...ledger, spared: [] }
    case 'auto-sync':
      return { ...ledger, paused: withMember(ledger.paused, event.paused, event.isPaused) }
    case 'recreation':
      return { ...ledger, recreating: withMember(ledger.recreating, event.copy, event.isUnderWay) }
    // Any other event of a run is for its report alone.
    default:
      event satisfies never
      return ledger
  }
}

/** Returns the releases that count as synced for an upgrade to `to`. Those from before a `pre` step do not. */
export function syncedFor(
  { partial }: Ledger,
  { to, hasPreSteps }: Pick<RunAim, 'to' | 'hasPreSteps'>,
): Record<string, string> {
  return partial?.to === to && !hasPreSteps ? partial.synced : {}
}

function withUpgradeBegun(ledger: Ledger, aim: RunAim): Ledger {
  const { command, from, to, hasPreSteps, unsynced } = aim
  if (command === 'run') return ledger
  if (command === 'sync') {
    // A sync after an upgrade that has failed before any step gives that upgrade up.
    const upgrade = openUpgrade(ledger)
    const hasFailed = ledger.runs.find(({ id }) => id === upgrade?.runs.at(-1))?.status !== 'succeeded'
    return hasFailed && upgrade?.steps.length === 0 ? { ...ledger, partial: null } : ledger
  }
  const synced = syncedFor(ledger, aim)
  const remaining = unsynced ?? (hasPreSteps ? undefined : ledger.partial?.remaining)
  return {
    ...ledger,
    // The first `up` also records its --from, so that the next needs none.
    version: from,
    modules: ledger.modules ?? (from ? { since: from, ran: [] } : null),
    environment: aim.environment ?? ledger.environment,
    completed: hasPreSteps
      ? ledger.completed.filter((key) => isStepKey(key))
      : union(ledger.completed, [preKey(to)]),
    partial: to && remaining ? { to, synced, remaining } : null,
  }
}

/** Makes the run part of the deploy that it retries, or else of a new one. */
function withDeploy(ledger: Ledger, aim: RunAim, runId: string, formerEnvironment: string | null): Ledger {
  const { command, from, helmfile, intent, installed } = aim
  const alike = deploysWithAim(ledger, aim)
  const retried =
    retriedUpgrade(ledger, aim) ??
    alike.find((it) => it.state === 'unfinished' && !aim.selected.some(isIn(touchedSince(ledger, it))))
  const earlier = retried ?? {
    ...EMPTY_DEPLOY,
    intent,
    from,
    to: from,
    newestModule: ledger.newestModule,
    formerEnvironment,
    // A later deploy or a rollback has come between, so this is a new one. Yet the same pipeline has to stay red.
    baselines: alike[0]?.baselines.filter(({ isOwed }) => isOwed) ?? [],
  }
  const isAnothers = isIn(retried ? touchedSince(ledger, retried) : new Set())
  const deploy: Deploy = {
    ...earlier,
    state: 'unfinished',
    runs: [...earlier.runs, runId].slice(-RUNS_NAMED),
    changedBy: earlier.changedBy.slice(-RUNS_NAMED),
    helmfile: helmfile ?? earlier.helmfile,
    environment: aim.environment ?? earlier.environment,
    helmDriver: earlier.releases.length > 0 ? earlier.helmDriver : aim.helmDriver,
    intent,
    to: command === 'up' ? aim.to : earlier.to,
    releases: earlier.releases.filter((it) => !isAnothers(namespacedName(it))),
    installed: { ...installed, ...earlier.installed },
  }
  return { ...ledger, deploys: [deploy, ...ledger.deploys.filter((it) => it !== retried)] }
}

/** Any `up` goes on with the open upgrade, and so does a `run` of one of its modules. */
function retriedUpgrade(ledger: Ledger, { command, from, to }: RunAim): Deploy | undefined {
  const upgrade = openUpgrade(ledger)
  if (!from || !to || !upgrade?.to || !gt(to, from)) return undefined
  return command === 'up' || lte(to, upgrade.to) ? upgrade : undefined
}

function withStepEnded(ledger: Ledger, { key, outcome, completes }: EventOf<'step-ended'>): Ledger {
  if (outcome === 'undone') {
    const undone = { ...ledger, completed: without(ledger.completed, [key]) }
    return withPresent(undone, ({ steps }) => ({ steps: without(steps, [key]) }))
  }
  const newestModule = newest([ledger.newestModule, ...completes.slice(0, 1).map(versionInKey)])
  const noted = { ...ledger, completed: union(ledger.completed, completes), newestModule }
  return withPresent(noted, ({ steps }) => ({ steps: outcome === 'ran' ? union(steps, [key]) : steps }))
}

function withWorkDone(ledger: Ledger, { records, modules }: EventOf<'work-done'>, runId: string): Ledger {
  const deploy = presentDeploy(ledger)
  const settled = withPresent(ledger, ({ baselines }) => ({
    baselines: baselines.filter(({ isOwed }) => isOwed),
  }))
  if (!deploy || records === 'nothing') return settled
  const noted = {
    ...settled,
    modules: ledger.modules && { ...ledger.modules, ran: union(ledger.modules.ran, modules) },
  }
  // A `run` in the midst of an upgrade does not finish that upgrade.
  if (records === 'deploy' && isUpgrade(deploy)) return noted
  const finished = withPresent(noted, ({ changedBy }) => ({
    state: 'finished',
    installed: {},
    changedBy: isUpgrade(deploy) ? union(changedBy, [runId]) : changedBy,
  }))
  const { to: version } = deploy
  if (records === 'deploy' || !version) return finished
  return {
    ...finished,
    version,
    newestModule: newest([ledger.newestModule, ...modules]),
    completed: ledger.completed.filter((key) => gt(versionInKey(key), version)),
    partial: null,
  }
}

function withRollbackBegun(ledger: Ledger, deployRun: string, runId: string): Ledger {
  const deploy = ledger.deploys.find(({ runs }) => runs.includes(deployRun))
  if (!deploy) return ledger
  const { from, steps, releases, rollbacks } = deploy
  const begun: Deploy = {
    ...deploy,
    state: 'rolling-back',
    rollbacks: [...rollbacks, runId].slice(-RUNS_NAMED),
    releases: releases.map((it) => (isTouched(it) ? { ...it, stage: it.stage ?? 'planned' } : it)),
  }
  const deploys = ledger.deploys.map((it) => (it === deploy ? begun : it))
  if (!isUpgrade(deploy)) return { ...ledger, deploys }
  // The version goes back first, since from the first write on the cluster no longer has all of the new one. The steps
  // count as completed until they are undone, in case somebody goes forward again, unless Helm is about to undo an uninstall, which may be a step's.
  const reinstalls = releases.some(({ savedRecord }) => savedRecord)
  const completed = steps.filter((key) => !reinstalls && from && gt(versionInKey(key), from))
  return { ...ledger, deploys, version: from, completed, partial: null }
}

function withRollbackDone(ledger: Ledger, failedRun: string | undefined): Ledger {
  const deploy = presentDeploy(ledger)
  const { version, modules } = ledger
  const done = withPresent(ledger, () => ({ state: 'rolled-back', baselines: [], installed: {} }))
  const runs = ledger.runs.map((run) =>
    run.id === failedRun ? { ...run, status: 'rolled-back' as const } : run,
  )
  if (!deploy || !isUpgrade(deploy)) return { ...done, runs }
  return {
    ...done,
    runs,
    completed: [],
    newestModule: deploy.newestModule,
    environment: deploy.formerEnvironment ?? ledger.environment,
    modules: modules && { ...modules, ran: modules.ran.filter((it) => !version || lte(it, version)) },
  }
}

/** Drops what the run planned and never came to, and its whole deploy if nothing is left to retry or undo. */
function withRunEnded(ledger: Ledger, idleRun: string | undefined): Ledger {
  const ended = withPresent(ledger, (deploy) => ({
    changedBy:
      isUpgrade(deploy) && deploy.state === 'finished'
        ? deploy.changedBy
        : without(deploy.changedBy, [idleRun ?? '']),
    releases: deploy.releases
      .map((it) => (it.stage === 'planned' ? { ...it, stage: undefined } : it))
      .filter((it) => isTouched(it) || it.stage || it.hasPreHooks),
  }))
  const deploys = ended.deploys.filter(
    (it) => hasChanged(it) || it.state === 'unfinished' || it.baselines.length > 0,
  )
  const kept = { ...ended, deploys }
  return (deploys.length > DEPLOYS_KEPT && withoutOldestDeploy(kept)) || kept
}

/** A copy belongs to the deploy of its run. One that a rollback makes belongs to none, and so is never restored. */
function withCopy(ledger: Ledger, { copy, origin: { kind, run, release } }: EventOf<'copied'>): Ledger {
  const noted = ({ releases, copies }: Deploy): Partial<Deploy> =>
    kind === RECORD_ORIGIN
      ? {
          releases: releases.map((it) =>
            namespacedName(it) === release ? { ...it, savedRecord: copy.name } : it,
          ),
        }
      : { copies: withMember(copies, { ...copy, release }, true) }
  return {
    ...ledger,
    copyNamespaces: union(ledger.copyNamespaces, [copy.namespace]),
    deploys: ledger.deploys.map((it) => (it.runs.includes(run) ? { ...it, ...noted(it) } : it)),
  }
}

function withSpared(ledger: Ledger, object: SparedObject): Ledger {
  const others = ledger.spared.filter((it) => keyOf(it) !== keyOf(object))
  if (others.length < SPARED_KEPT) return { ...ledger, spared: [...others, object] }
  throw new ShipstepError(`The ledger already holds ${SPARED_KEPT} spared objects, which is its limit`)
}

function withMember<T extends { namespace: string; name: string; server?: string }>(
  list: T[],
  item: T,
  isMember: boolean,
): T[] {
  const others = list.filter((it) => namespacedName(it) !== namespacedName(item) || it.server !== item.server)
  return isMember ? [...others, item] : others
}

function newest(versions: (string | null)[]): string | null {
  return versions.reduce((one, other) => (other && (!one || gt(other, one)) ? other : one))
}

function isIn(set: Set<string>): (item: string) => boolean {
  return (item) => set.has(item)
}
