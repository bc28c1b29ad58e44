import semver from 'semver'
import type { Step, Upgrade } from '../plan/modules/define.ts'
import { assertNoProblems, type Modules } from '../plan/modules/load.ts'
import type { DeclaredRemedy } from '../plan/remedies/remedy.ts'
import type { Waiver } from '../plan/rules/waivers.ts'
import type { KeyedStep, Work } from '../plan/tasks/run.ts'
import { isTouched } from '../state/ledger/deploy.ts'
import type { Ledger } from '../state/ledger/format.ts'
import { openUpgrade } from '../state/ledger/history.ts'
import { type Phase, preKey, stepKey } from '../state/ledger/task-key.ts'
import { ShipstepError } from '../util/errors.ts'
import { listOf } from '../util/text.ts'

/** What a command has left to do, given the modules and the ledger. */
export interface PendingWork extends Work {
  command: 'up' | 'run' | 'sync'
  /** The modules that the command runs. */
  upgrades: Upgrade[]
  /** The sync is that of `apply`, or its preview. */
  isApply?: boolean
}

export interface UpRequest {
  to?: string
  from?: string
  phase?: Phase
  sync: boolean
}

/**
 * Whether the run ends with a verification. The flag decides, and the default is to verify whatever shipstep has
 * synced, in this run or the one that it resumes. A rehearsal verifies only if a module asks.
 */
export function endsWithVerification(
  work: PendingWork,
  ledger: Ledger,
  { asked, isRehearsal }: { asked: boolean | undefined; isRehearsal: boolean },
): boolean {
  if (work.isUpToDate || work.records === 'pre') return false
  const hasSynced =
    work.records === 'version' && Boolean(ledger.partial && openUpgrade(ledger)?.releases.some(isTouched))
  return asked ?? ((work.sync || hasSynced) && (!isRehearsal || work.upgrades.some(({ verify }) => verify)))
}

export function pendingUpgrades<T extends { version: string }>(
  upgrades: T[],
  from: string,
  to?: string,
): T[] {
  return upgrades.filter(({ version }) => semver.gt(version, from) && (!to || semver.lte(version, to)))
}

/** Returns the modules between two versions, with their unfinished steps. With no `from`, every module is pending. */
export function pendingModules(
  all: Upgrade[],
  { completed }: Ledger,
  { from, to }: { from: string | undefined; to?: string },
): Pick<PendingWork, 'upgrades' | 'pre' | 'post'> {
  const upgrades = from ? pendingUpgrades(all, from, to) : all
  const unfinished = (phase: Phase): KeyedStep[] =>
    keyedSteps(upgrades, phase).filter(({ key }) => !completed.includes(key))
  return { upgrades, pre: unfinished('pre'), post: unfinished('post') }
}

export function stepsOf(upgrades: Upgrade[]): Step[] {
  return upgrades.flatMap(({ pre = [], post = [] }) => [...pre, ...post])
}

export function keyedSteps(upgrades: Upgrade[], phase: Phase): KeyedStep[] {
  return upgrades.flatMap(({ version, [phase]: steps = [] }) =>
    steps.map((step) => ({ key: stepKey(version, phase, step.id), step })),
  )
}

/**
 * Drops the packaged module for a cluster whose versions are below 4.0.0, unless --to asks for it. That module is for
 * a platform that was long past 4.0.0, so lower versions are the project's own.
 */
export function modulesFor<T extends Pick<Modules, 'upgrades' | 'arePackaged'>>(
  modules: T,
  { version, newestModule }: Pick<Ledger, 'version' | 'newestModule'>,
  { from, to }: Pick<UpRequest, 'from' | 'to'> = {},
): T {
  const deployed = version ?? from
  const hasOwnVersions =
    modules.arePackaged &&
    deployed &&
    !to &&
    [deployed, newestModule ?? deployed].every((it) => semver.major(it) < 4)
  return hasOwnVersions ? { ...modules, upgrades: [] } : modules
}

export function workOfUp(
  { upgrades, strays }: Omit<Modules, 'arePackaged'>,
  ledger: Ledger,
  request: UpRequest,
): PendingWork {
  const { phase } = request
  const { from, to } = versionsOfUp({ upgrades, strays }, ledger, request)

  const isDone = (key: string): boolean => ledger.completed.includes(key)
  const { upgrades: pending, pre, post } = pendingModules(upgrades, ledger, { from, to })
  for (const upgrade of pending) assertMayStart(upgrade, from)
  const phases: Phase[] = phase === 'pre' ? ['pre'] : ['pre', 'post']
  const isPreDone = from === to || (pre.length === 0 && isDone(preKey(to)))
  if (phase === 'post' && !isPreDone)
    throw new ShipstepError(
      `The pre phase of ${to} has not finished`,
      'Run `up --phase pre` first, then deploy.',
    )
  return {
    ...plainWork(ledger),
    command: 'up',
    from,
    to,
    upgrades: pending,
    modules: pending.map(({ version }) => version),
    pre,
    sync: request.sync && !phase && from !== to,
    post: phase === 'pre' ? [] : post,
    records: phase === 'pre' && from !== to ? 'pre' : 'version',
    done: phases
      .flatMap((it) => keyedSteps(pending, it))
      .map(({ key }) => key)
      .filter(isDone),
    isUpToDate: ledger.version === to || (ledger.version !== null && phase === 'pre' && isPreDone),
    neverRan: pendingUpgrades(upgrades, ledger.modules?.since ?? from, from)
      .map(({ version }) => version)
      .filter((version) => !ledger.modules?.ran.includes(version)),
  }
}

/** Returns the versions between which `up` goes. It refuses an unknown start and a downgrade. */
function versionsOfUp(
  { upgrades, strays }: Omit<Modules, 'arePackaged'>,
  ledger: Ledger,
  request: UpRequest,
): { from: string; to: string } {
  const from = ledger.version ?? request.from
  if (from) assertNoProblems(pendingUpgrades(strays, from, request.to))
  const to = targetVersion(upgrades, from, request.to)
  if (!from) {
    throw new ShipstepError(
      'This cluster has no deployed version on record',
      'Say which version it runs with --from. If it should have a record, check --context and --state-namespace.',
    )
  }
  if (semver.gt(from, to)) {
    throw new ShipstepError(
      `The cluster is at ${from}, so going to ${to} would be a downgrade`,
      'Check --to and --from. To undo the last upgrade, use `shipstep rollback`.',
    )
  }
  return { from, to }
}

export function workOfRun(upgrade: Upgrade, ledger: Ledger, sync: boolean): PendingWork {
  const upgrades = [upgrade]
  const steps = { pre: keyedSteps(upgrades, 'pre'), post: keyedSteps(upgrades, 'post') }
  return {
    ...plainWork(ledger),
    command: 'run',
    to: upgrade.version,
    upgrades,
    modules: [upgrade.version],
    ...steps,
    sync,
  }
}

/** Returns the work of `sync` or `apply`. It refuses a checkout that has a pending module, or lacks one that has run. */
export function workOfSync({ upgrades, strays }: Omit<Modules, 'arePackaged'>, ledger: Ledger): PendingWork {
  const { version, newestModule } = ledger
  const pending = version ? pendingUpgrades(upgrades, version) : []
  if (version) assertNoProblems(pendingUpgrades(strays, version))
  if (pending.length > 0) {
    throw new ShipstepError(
      `The cluster is at ${version}, and module ${listOf(pending.map((upgrade) => upgrade.version))} is pending`,
      'Run `shipstep up`, which runs it around the sync.',
    )
  }
  if (newestModule && ![...upgrades, ...strays].some((it) => semver.gte(it.version, newestModule))) {
    throw new ShipstepError(
      `Module ${newestModule} has run on this cluster, and this checkout lacks it, so its charts may be stale`,
      'Update the checkout, or check --upgrades. To go back on purpose, use `shipstep rollback`.',
    )
  }
  return plainWork(ledger)
}

/** The work of a sync with no steps, from which that of every other command is derived. */
export function plainWork({ version }: Ledger): PendingWork {
  return {
    command: 'sync',
    from: version,
    to: version,
    upgrades: [],
    pre: [],
    sync: true,
    post: [],
    records: 'nothing',
    selectors: [],
    verifies: false,
    modules: [],
    findings: [],
    done: [],
    isUpToDate: false,
    neverRan: [],
  }
}

export function findUpgrade({ upgrades, strays }: Modules, version: string): Upgrade {
  assertNoProblems(strays.filter((stray) => stray.version === version))
  const found = upgrades.find((upgrade) => upgrade.version === version)
  if (found) return found
  throw unknownVersion(upgrades, version)
}

/**
 * Chooses the version to upgrade to. It needs no module, but must be plausible, since a recorded typo such as 62.0.0
 * would skip every future module.
 */
function targetVersion(
  upgrades: Upgrade[],
  deployed: string | undefined,
  wanted: string | undefined,
): string {
  const newest = upgrades.at(-1)?.version
  if (!newest && !wanted)
    throw new ShipstepError(
      'There are no upgrade modules',
      'Check --upgrades, write one with `shipstep new`, or name the new version with --to. `shipstep sync` needs neither.',
    )
  const [highest = wanted ?? ''] = semver.rsort([newest, deployed].filter((version) => version !== undefined))
  if (!wanted) return highest
  const [major, minor] = [semver.major(highest), semver.minor(highest)]
  const plausible = `<${major}.${minor + 2}.0-0 || ${major + 1}.0.x`
  if (semver.satisfies(wanted, plausible, { includePrerelease: true })) return wanted
  throw unknownVersion(
    upgrades,
    wanted,
    `After ${highest} comes ${major}.${minor + 1} or ${major + 1}.0, so this looks like a typo. `,
  )
}

function assertMayStart({ version, requires }: Upgrade, from: string): void {
  if (!requires || semver.satisfies(from, requires, { includePrerelease: true })) return
  const stop = semver.minVersion(requires)?.version
  throw new ShipstepError(
    `Module ${version} requires a deployed version of ${requires}, and the cluster is at ${from}`,
    stop && semver.gt(stop, from) && semver.lt(stop, version)
      ? `Go to ${stop} first: run \`shipstep up --to ${stop}\` with the charts of that version.`
      : "Check the module's `requires`.",
  )
}

function unknownVersion(upgrades: Upgrade[], version: string, remark = ''): ShipstepError {
  const known = upgrades.map((upgrade) => upgrade.version).join(', ') || 'none'
  return new ShipstepError(
    `No upgrade module has version ${version} (known: ${known})`,
    `${remark}Check the version and --upgrades, or add it with \`shipstep new ${version}\`.`,
  )
}

/** Returns the remedies that these modules declare, other than `accept`. */
export function remediesIn(upgrades: Upgrade[]): DeclaredRemedy[] {
  return upgrades.flatMap(({ version, remedies = [] }) =>
    remedies.flatMap((remedy) => (remedy.do === 'accept' ? [] : [{ ...remedy, version }])),
  )
}

export function acceptancesIn(upgrades: Upgrade[]): Waiver[] {
  return upgrades.flatMap(({ version, remedies = [] }) =>
    remedies.flatMap((it): Waiver[] =>
      it.do === 'accept' ? [{ ...it, remedy: 'accept', by: `module ${version}` }] : [],
    ),
  )
}

export function clearedBy(steps: KeyedStep[]): Waiver[] {
  return steps.flatMap(({ key, step }) =>
    (step.clears ?? []).map((pattern): Waiver => ({ ...pattern, remedy: 'step', by: key })),
  )
}

export function neverRanText(version: string): string {
  return `Module ${version} has no run on record, and is not pending, as the cluster is past it. To run it, use \`shipstep run ${version}\`.`
}
