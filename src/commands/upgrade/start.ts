import { unlessForbidden } from '../../clients/kube/api-error.ts'
import type { RunResult } from '../../deploy/report/report.ts'
import type { RunCommandOptions } from '../../deploy/run.ts'
import { requireCheckPrograms } from '../../health/checks.ts'
import { loadModules, type Modules } from '../../plan/modules/load.ts'
import { readProjectDeclarations } from '../../plan/modules/project-file.ts'
import { parseVersion } from '../../plan/modules/versions.ts'
import { readPlanFile } from '../../plan/review/plan-file.ts'
import type { Ledger } from '../../state/ledger/format.ts'
import { LedgerStore } from '../../state/ledger/store.ts'
import type { Session, SessionConfig } from '../../state/session.ts'
import { lazy } from '../../util/lazy.ts'
import type { Log } from '../../util/log.ts'
import { connect, connectForHelmfile } from '../connect.ts'
import { refuseReleaseVariables, refuseThreeWayDiff } from '../helm-variables.ts'
import {
  findUpgrade,
  modulesFor,
  neverRanText,
  type PendingWork,
  type UpRequest,
  workOfRun,
  workOfSync,
  workOfUp,
} from '../pending-work.ts'
import { withProcessPinned } from '../pin-process.ts'
import { type UpgradeRequest, upgrade } from './upgrade.ts'
import { newerModule } from './version-findings.ts'

/** The options of the commands that plan or run a sync of the helmfile. */
export interface UpgradeOptions
  extends RunCommandOptions,
    Omit<UpgradeRequest, keyof UpgradeIntent | 'ofProject' | 'reviewed'> {
  /** The versions as they were typed. They are parsed only by a command that uses them. */
  range: Omit<UpRequest, 'sync'>
  /** The path of a reviewed plan, to which the run is held. */
  planFile?: string
}

/** The part of an upgrade in which the commands differ. */
type UpgradeIntent = Pick<UpgradeRequest, 'command' | 'upgrades' | 'pendingWork' | 'isInPlaceOfUp'>

/** `up`: runs the pending modules around one sync. With `orSync`, it syncs even if there is no new version. */
export async function up(
  config: SessionConfig,
  options: UpgradeOptions,
  { orSync }: { orSync: boolean },
): Promise<RunResult> {
  const modules = await loadModules(options.modulesFolder, config.signal)
  const request = upRequestOf(options)
  const intent: UpgradeIntent = {
    command: request.phase ? `up --phase ${request.phase}` : 'up',
    upgrades: modules.upgrades,
    pendingWork: pendingForUp(config.log, request, modules),
  }
  return startUpgrade(config, options, (session) =>
    orSync ? readUpOrSync(session, request, modules, intent) : intent,
  )
}

/** `sync` and `apply`: sync with no steps and no new version. `apply` skips the releases that have not changed. */
export async function syncReleases(
  config: SessionConfig,
  options: UpgradeOptions,
  command: 'sync' | 'apply',
): Promise<RunResult> {
  const isApply = command === 'apply'
  if (isApply) refuseThreeWayDiff(config.env)
  const pendingWork = pendingForSync(config.log, await loadModules(options.modulesFolder, config.signal), {
    isApply,
  })
  return startUpgrade(config, options, () => ({ command, upgrades: [], pendingWork }))
}

/** `run`: runs one module and the sync, whichever version is deployed. */
export async function runModule(
  config: SessionConfig,
  options: UpgradeOptions,
  version: string,
): Promise<RunResult> {
  const module = findUpgrade(await loadModules(options.modulesFolder, config.signal), version)
  const pendingWork = (ledger: Ledger): PendingWork => workOfRun(module, ledger, options.usesHelmfile)
  return startUpgrade(config, options, () => ({ command: 'run', upgrades: [module], pendingWork }))
}

/**
 * `plan` and `rehearse`: do what `up` would if a new version is pending. Otherwise a plan previews `apply`, and a rehearsal
 * runs `sync`.
 */
export async function upOrSync(
  config: SessionConfig,
  options: UpgradeOptions,
  command: 'plan' | 'rehearse',
): Promise<RunResult> {
  const modules = await loadModules(options.modulesFolder, config.signal)
  const pendingWork = pendingForPlan(config.log, upRequestOf(options), modules, {
    isApply: command === 'plan',
  })
  return startUpgrade(config, options, () => ({ command, upgrades: modules.upgrades, pendingWork }))
}

/** Decides which modules are pending for all that look ahead: `plan`, `rehearse` and `check --live`. */
export function pendingForPlan(
  log: Log,
  request: UpRequest,
  modules: Modules,
  { isApply }: { isApply: boolean },
): UpgradeIntent['pendingWork'] {
  const upWork = pendingForUp(log, request, modules)
  const syncWork = pendingForSync(log, modules, { from: request.from, isApply })
  return (ledger) => {
    if (request.phase || !request.sync) return upWork(ledger)
    const work = canUpgrade(request, modules, ledger) ? upWork(ledger) : undefined
    return work && work.from !== work.to ? work : syncWork(ledger)
  }
}

/** Reads the reviewed plan and shipstep.yaml, connects, and runs the upgrade that `intentFor` chooses. */
export async function startUpgrade(
  config: SessionConfig,
  { range, planFile, ...options }: UpgradeOptions,
  intentFor: (session: Session) => UpgradeIntent | Promise<UpgradeIntent>,
): Promise<RunResult> {
  if (options.usesHelmfile && !range.phase) refuseReleaseVariables(config.env)
  const reviewed = planFile ? await readPlanFile(planFile) : undefined
  const ofProject = await readProjectDeclarations(config.helmfile, config.env)
  if (!options.dryRun && !config.rehearsal && (options.verify ?? options.usesHelmfile))
    requireCheckPrograms(ofProject.checks, config.env)
  const session = await (options.usesHelmfile ? connectForHelmfile(config) : connect(config))
  const request = { ...options, reviewed, ofProject, ...(await intentFor(session)) }
  return withProcessPinned(session, () => upgrade(session, request))
}

/** Reads the ledger to choose for `up --or-sync`. Under the lock, a sync still refuses if a module has become pending. */
async function readUpOrSync(
  { kube, stateNamespace, log }: Session,
  request: UpRequest,
  modules: Modules,
  upIntent: UpgradeIntent,
): Promise<UpgradeIntent> {
  const ledger = (await unlessForbidden(LedgerStore.read(kube, stateNamespace)))?.ledger
  // Leave it to `up` to name a missing permission, and to ask for the version from which the modules start.
  if (!ledger || (!request.from && lacksStartVersion(modules, ledger))) return upIntent
  const work = canUpgrade(request, modules, ledger) ? upIntent.pendingWork(ledger) : undefined
  if (work && work.from !== work.to) return upIntent
  for (const version of work?.neverRan ?? []) log.warn(neverRanText(version))
  return {
    command: 'sync',
    upgrades: [],
    pendingWork: pendingForSync(log, modules, request),
    isInPlaceOfUp: true,
  }
}

/** Whether `up` would know both the version to start from and one to go to. */
function canUpgrade({ from, to }: UpRequest, modules: Modules, ledger: Ledger): boolean {
  return Boolean(
    (ledger.version ?? from) && (to || modulesFor(modules, ledger, { from }).upgrades.length > 0),
  )
}

function upRequestOf({ range: { from, to, phase }, usesHelmfile }: UpgradeOptions): UpRequest {
  return { from: from && parseVersion(from), to: to && parseVersion(to), phase, sync: usesHelmfile }
}

/** Whether the project has modules of its own, but the cluster has no version from which they could start. */
function lacksStartVersion({ arePackaged, upgrades }: Modules, { version }: Ledger): boolean {
  return !version && !arePackaged && upgrades.length > 0
}

function pendingForSync(
  log: Log,
  modules: Modules,
  { from, isApply = false }: { from?: string; isApply?: boolean },
): UpgradeIntent['pendingWork'] {
  const warn = lazy(() =>
    log.warn(
      "This cluster has no deployed version on record, so none of the project's modules runs. To run them, use `up --from VERSION`.",
    ),
  )
  return (ledger) => {
    if (!from && lacksStartVersion(modules, ledger)) warn()
    return { ...workOfSync(modulesFor(modules, ledger), ledger), isApply }
  }
}

function pendingForUp(log: Log, request: UpRequest, modules: Modules): UpgradeIntent['pendingWork'] {
  // The ledger may be read several times, and each remark is made once.
  const ignoreFrom = lazy(() => log.info('Ignoring --from: the ledger has the deployed version.'))
  const explainTarget = lazy(() =>
    log.info(
      "There is no folder `upgrades` here, so the new version is that of shipstep's built-in module. For a version of your own, run `shipstep new VERSION`.",
    ),
  )
  const explainAbsence = lazy(() =>
    log.info(
      "There is no folder `upgrades` here. From a version below 4.0.0, shipstep's built-in module runs only with --to.",
    ),
  )
  return (ledger) => {
    if (request.from && ledger.version) ignoreFrom()
    const applicable = modulesFor(modules, ledger, request)
    if (applicable !== modules) explainAbsence()
    const work = workOfUp(applicable, ledger, request)
    if (modules.arePackaged && !request.to && work.upgrades.length > 0) explainTarget()
    return { ...work, [work.sync ? 'findings' : 'findingsOfSync']: newerModule(modules, work) }
  }
}
