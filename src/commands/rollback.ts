import { deploy, prepareToDeploy } from '../deploy/deploy.ts'
import type { Outline, RunResult } from '../deploy/report.ts'
import type { ReportBuilder } from '../deploy/report-builder.ts'
import { finishCopies, restoreCopies } from '../deploy/restore-copies.ts'
import {
  asStep,
  type Command,
  carryOut,
  finishLeftovers,
  type RunOptions,
  type Writes,
} from '../deploy/run.ts'
import { runSteps } from '../deploy/step.ts'
import { judgeHealth } from '../deploy/verify.ts'
import { namespacedName } from '../objects/object.ts'
import { liveCluster } from '../plan/cluster.ts'
import type { Step, Upgrade } from '../plan/modules/define.ts'
import { plan } from '../plan/plan.ts'
import { Preflight } from '../plan/preflight.ts'
import type { Finding } from '../plan/rules/finding.ts'
import { withWaivers } from '../plan/rules/waivers.ts'
import { acceptFlag } from '../plan/rules/wording.ts'
import { remediesOfRollback, rollbackSource } from '../plan/sources/helm/rollback/source.ts'
import { noSource } from '../plan/sources/source.ts'
import { type StepTask, stepTasks, VERIFY_KEY } from '../plan/task.ts'
import type { Ledger } from '../state/ledger/format.ts'
import type { RollbackPoint } from '../state/ledger/rollback-point.ts'
import type { Session } from '../state/session.ts'
import { ShipstepError } from '../util/errors.ts'
import { withTimeLimit } from '../util/signal-scope.ts'
import { keyedSteps, type Phase } from './pending-work.ts'
import { rollbackEntries } from './rollback-entries.ts'
import { whatStays } from './what-stays.ts'

export interface RollbackRequest extends RunOptions {
  upgrades: Upgrade[]
  /** It has to be one of the rollback point's runs, if it is given. */
  runId: string | undefined
  mayWait: boolean
  /** The run with that id has just failed. */
  followsFailure?: boolean
}

interface RollbackWork extends Outline {
  point: RollbackPoint
  /** The steps that the point's runs have completed, by their keys. Undefined for one that this checkout lacks. */
  steps: Map<string, Step | undefined>
  undo: Record<Phase, StepTask[]>
}

const COPIES_KEY = 'rollback/copies'
const RELEASES_KEY = 'rollback/releases'

/** Takes back what the ledger's rollback point records. */
export function rollback(session: Session, request: RollbackRequest): Promise<RunResult> {
  return carryOut(session, request, rollbackCommand(session, request))
}

export function rollbackCommand(session: Session, request: RollbackRequest): Command<RollbackWork> {
  return {
    workIn: (ledger) => workOf(requirePoint(ledger, request.runId), request),
    flow: (work, ledger, report) => flow(session, request, work, ledger, report),
    async explainForbidden() {
      const preflight = new Preflight(session, [])
      return (await plan(liveCluster(session), noSource(session), { depth: 'early', preflight })).findings
    },
  }
}

async function flow(
  session: Session,
  { dryRun, accepted, ofProject, mayWait, runId, followsFailure }: RollbackRequest,
  work: RollbackWork,
  ledger: Ledger,
  report: ReportBuilder,
): Promise<Writes | undefined> {
  const { point, steps, undo } = work
  const waivers = [...accepted, ...ofProject.waivers]
  const releases = point.releases.map((release) => ({ ...release, waits: release.waits && mayWait }))
  const cluster = liveCluster(session)
  const source =
    releases.length > 0
      ? rollbackSource(session, { ...point, releases }, ledger.secretSources)
      : noSource(session)
  const preflight = new Preflight(
    session,
    [...steps.values()].filter((step) => step !== undefined),
  )
  const request = {
    depth: 'whole' as const,
    preflight,
    waivers: accepted,
    ofProject,
    choose: remediesOfRollback(point),
  }
  const first = await plan(cluster, source, request)
  if (first.deployer) report.plan = first
  else report.addFindings(first.findings)
  if (first.depth === 'none' || first.isReadOnly) return undefined

  const lacksUndo = point.steps.filter((key) => !steps.get(key)?.undo)
  report.addFindings(
    withWaivers(
      lacksUndo.map((key) => noUndo(key, steps.get(key) !== undefined)),
      waivers,
      undefined,
    ),
  )
  if (point.state !== 'rolled-back') report.stays = whatStays(point, lacksUndo, first)

  return async function underTheLock(run) {
    const { recorder, health } = run
    const entries = rollbackEntries(point, followsFailure ? runId : undefined)
    // An `undo` sees the versions that its step saw.
    const stepRun = {
      ...run,
      from: point.from,
      to: point.to ?? '',
      rendered: undefined,
      planning: { waivers: accepted, ofProject },
    }
    await recorder.begin(entries.begun)
    await health.noteBeforeRecords(releases)
    await finishLeftovers(run)
    await runSteps(stepRun, undo.post, entries.afterTask)

    if (point.copies.length > 0) await asStep(run, COPIES_KEY, run.stepLimit, () => restoreCopies(run, point))
    if (releases.length > 0)
      await asStep(run, RELEASES_KEY, run.syncLimit, async () => {
        const isStale = !dryRun && undo.post.length + point.copies.length + ledger.recreating.length > 0
        const final = isStale
          ? await withTimeLimit(session.signal(), run.stepLimit, () => plan(cluster, source, request))
          : first
        report.plan = final
        await prepareToDeploy(run, final)
        await deploy(run, final)
        await finishCopies(run, point)
      })

    await runSteps(stepRun, undo.pre, entries.afterTask)
    // An earlier attempt may have taken some back, and then the plan lacks them.
    await health.followRecords(
      releases.filter((it) => !first.units.some((unit) => namespacedName(unit) === namespacedName(it))),
    )
    await judgeHealth(run, work, waivers)
    await recorder.end((now) => health.withoutBaselines(entries.ended(now), { evenIfOwed: true }))
  }
}

function workOf(point: RollbackPoint, { upgrades, verify }: RollbackRequest): RollbackWork {
  const verifies = verify ?? point.releases.length > 0
  const known = [...keyedSteps(upgrades, 'pre'), ...keyedSteps(upgrades, 'post')]
  const steps = new Map(point.steps.map((key) => [key, known.find((it) => it.key === key)?.step]))
  const undoTasks = (phase: Phase): StepTask[] =>
    stepTasks(
      [...steps].reverse().flatMap(([key, step]) =>
        step?.undo && key.split('/')[1] === phase
          ? // Not previewable, whatever its step is: an author may well have tested `dryRun` only there.
            [{ key: key.replace('/', '/undo/'), step: { id: step.id, run: step.undo }, undoes: key }]
          : [],
      ),
    )
  const undo = { pre: undoTasks('pre'), post: undoTasks('post') }
  const keysOf = (tasks: StepTask[]): string[] => tasks.map(({ key }) => key)
  return {
    command: 'rollback',
    from: point.to,
    to: point.from,
    records: 'version',
    done: [],
    pending: [
      ...keysOf(undo.post),
      ...(point.copies.length > 0 ? [COPIES_KEY] : []),
      ...(point.releases.length > 0 ? [RELEASES_KEY] : []),
      ...keysOf(undo.pre),
      ...(verifies && point.state !== 'rolled-back' ? [VERIFY_KEY] : []),
    ],
    verifies,
    isUpToDate: point.state === 'rolled-back',
    neverRan: [],
    point,
    steps,
    undo,
  }
}

function requirePoint({ rollback: point, runs }: Ledger, runId: string | undefined): RollbackPoint {
  if (!point) {
    throw new ShipstepError(
      runs.length > 0
        ? 'The last upgrade was made by an older shipstep, which recorded no revisions'
        : 'There is no upgrade or sync on record',
      'Check --context and --state-namespace. Without a record, use `helm rollback` on each release.',
    )
  }
  if (runId && !point.runs.includes(runId)) {
    throw new ShipstepError(
      `Run "${runId}" is not part of the last upgrade or sync, and only that can be rolled back`,
      `That is run ${point.runs.join(', ')}. Leave out the run to roll it back.`,
    )
  }
  if (point.obstacle)
    throw new ShipstepError(
      `The last upgrade cannot be rolled back: ${point.obstacle}`,
      'Use `helm rollback` on each release, or finish the upgrade.',
    )
  return point
}

function noUndo(key: string, isKnown: boolean): Finding {
  const object = {
    group: '',
    kind: 'Step',
    namespace: key.slice(0, key.lastIndexOf('/')),
    name: key.slice(key.lastIndexOf('/') + 1),
  }
  return {
    rule: 'no-undo',
    severity: 'error',
    object,
    message: `Step ${key} has run, and ${isKnown ? 'has no `undo`' : 'is not among the modules here'}, so what it did would stay`,
    fix: `${isKnown ? 'Give it an `undo`' : 'Run this from the checkout that has it'}, or pass ${acceptFlag('no-undo', object)}.`,
    isAcceptable: true,
  }
}
