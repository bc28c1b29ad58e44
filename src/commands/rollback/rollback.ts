import { defaultHelmfile } from '../../clients/helmfile/project.ts'
import { adoptPlan, deploy, prepareToDeploy } from '../../deploy/deploy.ts'
import { finishCopies, restoreCopies } from '../../deploy/helm/restore-copies.ts'
import type { ReportBuilder } from '../../deploy/report/builder.ts'
import type { Outline, RunResult } from '../../deploy/report/report.ts'
import {
  asStep,
  carryOut,
  finishLeftovers,
  type RunCommand,
  type RunCommandOptions,
  type RunOptions,
  verifyOrReadHealth,
  type WritePhase,
} from '../../deploy/run.ts'
import { runSteps } from '../../deploy/run-steps.ts'
import { namespacedName } from '../../objects/object.ts'
import { liveCluster } from '../../plan/cluster.ts'
import { acceptFlag, type Finding } from '../../plan/model/finding.ts'
import type { Step, Upgrade } from '../../plan/modules/define.ts'
import { loadModules } from '../../plan/modules/load.ts'
import { readProjectFile } from '../../plan/modules/project-file.ts'
import { plan } from '../../plan/plan.ts'
import { Preflight } from '../../plan/preflight.ts'
import { rollbackRemedyChooser } from '../../plan/remedies/catalogue.ts'
import { withWaivers } from '../../plan/rules/waivers.ts'
import { rollbackSource } from '../../plan/sources/helm/rollback/source.ts'
import { noSource } from '../../plan/sources/source.ts'
import { type StepTask, stepTasks } from '../../plan/tasks/task.ts'
import type { Ledger } from '../../state/ledger/format.ts'
import type { RollbackPoint } from '../../state/ledger/rollback-point.ts'
import { isStepKey, type Phase, undoKey, VERIFY_KEY } from '../../state/ledger/task-key.ts'
import type { Session, SessionConfig } from '../../state/session.ts'
import { ShipstepError } from '../../util/errors.ts'
import { withTimeLimit } from '../../util/signal-scope.ts'
import { connect } from '../connect.ts'
import { refuseReleaseVariables } from '../helm-variables.ts'
import { rollbackLedgerUpdates } from '../ledger-updates.ts'
import { keyedSteps } from '../pending-work.ts'
import { withProcessPinned } from '../pin-process.ts'
import { whatRollbackLeaves } from './what-stays.ts'

export interface RollbackRequest extends RunOptions {
  upgrades: Upgrade[]
  /** The run to roll back, which has to belong to the rollback point. */
  runId: string | undefined
  mayWait: boolean
  /** The run with that id has just failed. */
  followsFailure?: boolean
}

interface RollbackWork extends Outline {
  point: RollbackPoint
  /** The steps that the rollback point's runs have completed, by key. A step that this checkout lacks is undefined. */
  steps: Map<string, Step | undefined>
  undo: Record<Phase, StepTask[]>
}

/** `rollback`: reads the project, connects, and undoes the last upgrade or sync. */
export async function startRollback(
  config: SessionConfig,
  { modulesFolder, ...options }: RunCommandOptions & Pick<RollbackRequest, 'runId' | 'mayWait'>,
): Promise<RunResult> {
  const { env, signal } = config
  refuseReleaseVariables(env)
  const ofProject = await readProjectFile(defaultHelmfile(env), env.HELMFILE_ENVIRONMENT)
  const { upgrades } = await loadModules(modulesFolder, signal)
  const session = await connect(config)
  return withProcessPinned(session, () =>
    rollback(session, { ...options, command: 'rollback', ofProject, upgrades }),
  )
}

const COPIES_KEY = 'rollback/copies'
const RELEASES_KEY = 'rollback/releases'

/** Takes back what the ledger's rollback point records. */
function rollback(session: Session, request: RollbackRequest): Promise<RunResult> {
  return carryOut(session, request, rollbackCommand(session, request))
}

export function rollbackCommand(session: Session, request: RollbackRequest): RunCommand<RollbackWork> {
  return {
    pendingWork: (ledger) => workOfRollback(requirePoint(ledger, request.runId), request),
    prepare: (work, ledger, report) => prepareRollback(session, request, work, ledger, report),
    async explainForbidden() {
      const preflight = new Preflight(session, [])
      return (await plan(liveCluster(session), noSource(session), { depth: 'early', preflight })).findings
    },
  }
}

async function prepareRollback(
  session: Session,
  { dryRun, accepted, ofProject, mayWait, runId, followsFailure }: RollbackRequest,
  work: RollbackWork,
  ledger: Ledger,
  report: ReportBuilder,
): Promise<WritePhase | undefined> {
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
    depth: 'full' as const,
    preflight,
    waivers: accepted,
    ofProject,
    choose: rollbackRemedyChooser(point),
  }
  const first = await plan(cluster, source, request)
  if (first.depth === 'full' && first.deployer) report.plan = first
  else report.addFindings(first.findings)
  if (first.depth === 'none' || first.preview === 'read-only') return undefined

  const lacksUndo = point.steps.filter((key) => !steps.get(key)?.undo)
  report.addFindings(
    withWaivers(
      lacksUndo.map((key) => noUndo(key, steps.get(key) !== undefined)),
      waivers,
      undefined,
    ),
  )
  if (point.state !== 'rolled-back') report.stays = whatRollbackLeaves(point, lacksUndo, first)

  return async function underTheLock(run) {
    const { recorder, health } = run
    const updates = rollbackLedgerUpdates(point, followsFailure ? runId : undefined)
    // An `undo` sees the versions that its step saw.
    const stepRun = {
      ...run,
      from: point.from,
      to: point.to ?? '',
      rendered: undefined,
      planning: { waivers: accepted, ofProject },
    }
    await recorder.begin(updates.begun)
    await health.recordBaselineOfReleases(releases)
    await finishLeftovers(run)
    await runSteps(stepRun, undo.post, updates.afterTask)

    if (point.copies.length > 0) await asStep(run, COPIES_KEY, run.stepLimit, () => restoreCopies(run, point))
    if (releases.length > 0)
      await asStep(run, RELEASES_KEY, run.syncLimit, async () => {
        const isStale = !dryRun && undo.post.length + point.copies.length + ledger.recreating.length > 0
        const final = adoptPlan(
          report,
          isStale
            ? await withTimeLimit(session.signal(), run.stepLimit, () => plan(cluster, source, request))
            : first,
        )
        await prepareToDeploy(run, final)
        await deploy(run, final)
        await finishCopies(run, point)
      })

    await runSteps(stepRun, undo.pre, updates.afterTask)
    // Also verify the releases that an earlier attempt rolled back, which this plan lacks.
    await health.followRecords(
      releases.filter((it) => !first.units.some((unit) => namespacedName(unit) === namespacedName(it))),
    )
    await verifyOrReadHealth(run, work, waivers)
    await recorder.end((now) => health.withoutBaselines(updates.ended(now), { evenIfOwed: true }))
  }
}

function workOfRollback(point: RollbackPoint, { upgrades, verify }: RollbackRequest): RollbackWork {
  const verifies = verify ?? point.releases.length > 0
  const known = [...keyedSteps(upgrades, 'pre'), ...keyedSteps(upgrades, 'post')]
  const steps = new Map(point.steps.map((key) => [key, known.find((it) => it.key === key)?.step]))
  const undoTasks = (phase: Phase): StepTask[] =>
    stepTasks(
      [...steps].reverse().flatMap(([key, step]) =>
        step?.undo && isStepKey(key, phase)
          ? // An undo is never previewable, since its author may have tested `dryRun` only in the step itself.
            [{ key: undoKey(key), step: { id: step.id, run: step.undo }, undoes: key }]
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
