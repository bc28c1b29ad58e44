import semver from 'semver'
import { ShipstepError } from '../errors.ts'
import type { Step, Upgrade } from '../modules/define.ts'
import type { Ledger } from '../state/ledger-format.ts'

export type Phase = 'pre' | 'post'

export interface Task {
  /** `version/phase/id` */
  key: string
  step: Step
}

/** What a run has left to do. */
export interface Plan {
  from: string | null
  to: string
  pre: Task[]
  sync: boolean
  post: Task[]
  /** How far the ledger says the upgrade has come, once all this has succeeded. */
  records: 'version' | 'pre' | 'nothing'
  /** The keys of the steps that an earlier run completed. */
  done: string[]
  /** The ledger already says what this run would have it say. */
  isUpToDate: boolean
}

export interface UpRequest {
  to?: string
  from?: string
  phase?: Phase
  sync: boolean
  selectors?: string[]
}

/** A sync of some releases has a key of its own, so that it never passes for a sync of all. */
export function syncKey(
  version: string,
  stage: 'prepare' | 'crds' | 'helmfile',
  selectors: string[] = [],
): string {
  return `${version}/sync/${stage}${stage === 'helmfile' && selectors.length > 0 ? `[${selectors.join(' ')}]` : ''}`
}

/** Once new `pre` steps or a new sync begin, an earlier run's sync no longer counts. */
export function withoutStaleSync(ledger: Ledger, { to, pre, sync }: Plan): Ledger {
  if (pre.length === 0 && !sync) return ledger
  return { ...ledger, completed: ledger.completed.filter((key) => !key.startsWith(`${to}/sync/`)) }
}

/** Completed when all the `pre` steps up to this version are, even if there are none. */
export function preKey(version: string): string {
  return `${version}/pre`
}

export function pendingUpgrades(upgrades: Upgrade[], from: string, to?: string): Upgrade[] {
  return upgrades.filter(({ version }) => semver.gt(version, from) && (!to || semver.lte(version, to)))
}

export function stepsOf(upgrades: Upgrade[]): Step[] {
  return upgrades.flatMap(({ pre = [], post = [] }) => [...pre, ...post])
}

function tasksOf(upgrades: Upgrade[], phase: Phase): Task[] {
  return upgrades.flatMap(({ version, [phase]: steps = [] }) =>
    steps.map((step) => ({ key: `${version}/${phase}/${step.id}`, step })),
  )
}

export function planUp(upgrades: Upgrade[], ledger: Ledger, request: UpRequest): Plan {
  const { phase } = request
  const to = targetOf(upgrades, request.to)
  const from = ledger.version ?? request.from
  if (!from) {
    throw new ShipstepError(
      'This cluster has no deployed version on record',
      'Say which version it runs with --from. If it should have a record, check --context and --state-namespace.',
    )
  }
  if (semver.gt(from, to)) {
    throw new ShipstepError(
      `The cluster is at ${from}, so going to ${to} would be a downgrade`,
      'Check --to and --upgrades. To repeat one module, use `shipstep run`.',
    )
  }

  const isDone = (key: string): boolean => ledger.completed.includes(key)
  const pending = pendingUpgrades(upgrades, from, to)
  const [allPre, allPost] = [tasksOf(pending, 'pre'), phase === 'pre' ? [] : tasksOf(pending, 'post')]
  const pre = allPre.filter(({ key }) => !isDone(key))
  const isPreDone = from === to || (pre.length === 0 && isDone(preKey(to)))
  if (phase === 'post' && !isPreDone) {
    throw new ShipstepError(
      `The pre phase of ${to} has not finished`,
      'Run `up --phase pre` first, then deploy.',
    )
  }
  return {
    from,
    to,
    pre,
    sync:
      request.sync &&
      !phase &&
      from !== to &&
      !(isPreDone && isDone(syncKey(to, 'helmfile', request.selectors))),
    post: allPost.filter(({ key }) => !isDone(key)),
    records: phase === 'pre' && from !== to ? 'pre' : 'version',
    done: [...allPre, ...allPost].map(({ key }) => key).filter(isDone),
    isUpToDate: ledger.version === to || (ledger.version !== null && phase === 'pre' && isPreDone),
  }
}

export function planRun(upgrade: Upgrade, { version: from }: Ledger, sync: boolean): Plan {
  const [pre, post] = [tasksOf([upgrade], 'pre'), tasksOf([upgrade], 'post')]
  return { from, to: upgrade.version, pre, sync, post, records: 'nothing', done: [], isUpToDate: false }
}

export function findUpgrade(upgrades: Upgrade[], version: string): Upgrade {
  const found = upgrades.find((upgrade) => upgrade.version === version)
  if (found) return found
  throw unknownVersion(upgrades, version)
}

/** A release needs no module. But once recorded, a typo such as 62.0.0 would skip every module to come. */
function targetOf(upgrades: Upgrade[], wanted: string | undefined): string {
  const newest = upgrades.at(-1)?.version
  if (!newest)
    throw new ShipstepError('There are no upgrade modules', 'Check --upgrades, or use `shipstep new`.')
  const nextMinor = `${semver.major(newest)}.${semver.minor(newest) + 1}.0-0`
  if (wanted && semver.gte(wanted, nextMinor)) throw unknownVersion(upgrades, wanted)
  return wanted ?? newest
}

function unknownVersion(upgrades: Upgrade[], version: string): ShipstepError {
  const known = upgrades.map((upgrade) => upgrade.version).join(', ') || 'none'
  return new ShipstepError(
    `No upgrade module has version ${version} (known: ${known})`,
    `Check the version and --upgrades, or add it with \`shipstep new ${version}\`.`,
  )
}
