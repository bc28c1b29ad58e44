import { defaultHelmfile, type Project } from '../helmfile/project.ts'
import { hasStatus } from '../kube/api-error.ts'
import { lazy } from '../lazy.ts'
import type { Step } from '../modules/define.ts'
import { withoutRepeats } from '../repair/outcomes.ts'
import { assertUnblocked, BlockedError } from '../rules/finding.ts'
import type { Session } from '../session/session.ts'
import { type LockedSession, type LockRequest, underLock } from '../session/under-lock.ts'
import { LedgerStore } from '../state/ledger.ts'
import type { Ledger } from '../state/ledger-format.ts'
import { preflight } from '../sync/preflight.ts'
import { openProject, otherClusters, type Survey, survey } from '../sync/survey.ts'
import { type Plan, syncKey } from './agenda.ts'
import { type Execution, execute, rehearse } from './execute.ts'
import { Journal, statusOf } from './journal.ts'
import { addBlockers, type RunReport, type RunResult, type StepReport } from './report.ts'

export interface RunRequest extends LockRequest {
  plan: (ledger: Ledger) => Plan
  /** Every step that the run might come to, for when the ledger cannot be read. */
  possibleSteps: Step[]
  /** False with --no-sync, where a helmfile counts only if -f names it. */
  usesHelmfile: boolean
  dryRun: boolean
  skipPreview: boolean
  stepTimeoutMs: number
  syncTimeoutMs: number
}

interface Prepared {
  store: LedgerStore
  plan: Plan
  report: RunReport
  project?: Project
  surveyed?: Survey
}

/** `up` and `run`. It throws only while nothing has been done; after that, an error comes with the report. */
export async function runUpgrade(session: Session, request: RunRequest): Promise<RunResult> {
  try {
    // Without the lock, so that a hook that fires on every sync costs one read.
    const first = await readPlan(session, request)
    if (isIdle(first)) return { report: { ...first.report, outcome: 'up-to-date' } }
    if (request.dryRun) return await dryRun(session, request, await check(session, request, first))
    return await underLock(session, request, async () => {
      const prepared = await check(session, request, await readPlan(session, request))
      assertUnblocked(prepared.report.blockers)
      return (locked) => realRun(locked, request, prepared)
    })
  } catch (error) {
    if (hasStatus(error, 403)) {
      const project =
        request.usesHelmfile && hasHelmfile(session, request) ? await openProject(session) : undefined
      assertUnblocked((await preflight(session, request.possibleSteps, project)).blockers)
    }
    throw error
  }
}

async function readPlan({ kube, stateNamespace, helmfile }: Session, request: RunRequest): Promise<Prepared> {
  const store = await LedgerStore.read(kube, stateNamespace)
  const plan = request.plan(store.ledger)
  const { from, to, records } = plan
  const syncKeys = plan.sync
    ? [syncKey(to, 'prepare'), syncKey(to, 'crds'), syncKey(to, 'helmfile', helmfile.selectors)]
    : []
  const pending = [...plan.pre.map(({ key }) => key), ...syncKeys, ...plan.post.map(({ key }) => key)]
  const steps = [
    ...plan.done.map((key): StepReport => ({ key, status: 'done' })),
    ...pending.map((key): StepReport => ({ key, status: 'pending' })),
  ]
  const { dryRun } = request
  const { version } = store.ledger
  const report = {
    runId: null,
    dryRun,
    from,
    to,
    records,
    version,
    steps,
    repairs: [],
    sync: null,
    blockers: [],
  }
  return { store, plan, report: { ...report, outcome: 'planned' } }
}

function isIdle({ plan, store }: Prepared): boolean {
  return plan.isUpToDate && store.ledger.paused.length === 0
}

async function check(session: Session, request: RunRequest, prepared: Prepared): Promise<Prepared> {
  const { plan, report } = prepared
  const steps = [...plan.pre, ...plan.post].map(({ step }) => step)
  const project = plan.sync || hasHelmfile(session, request) ? await openProject(session) : undefined
  // Even without a sync, a helmfile that is meant for another cluster shows that this is the wrong one.
  if (project) addBlockers(report, otherClusters(session, project))
  const { blockers, survey } = await preflight(
    session,
    steps,
    plan.sync ? project : undefined,
    !request.skipPreview,
  )
  addBlockers(report, blockers)
  return { ...prepared, project, surveyed: survey }
}

async function dryRun(session: Session, request: RunRequest, prepared: Prepared): Promise<RunResult> {
  const { report, surveyed } = prepared
  // Without its permissions or its helmfile, a step would only fail or mislead.
  const canRehearse = surveyed !== undefined || report.blockers.length === 0
  try {
    if (canRehearse) await rehearse(executionOf(session, request, prepared, session.signal()))
    return { report: { ...report, outcome: report.blockers.length > 0 ? 'blocked' : 'planned' } }
  } catch (error) {
    return { report: { ...report, outcome: statusOf(error) }, error }
  }
}

async function realRun(session: LockedSession, request: RunRequest, prepared: Prepared): Promise<RunResult> {
  const { store, plan, report } = prepared
  // The run that this one waited for has done it all.
  if (isIdle(prepared)) return { report: { ...report, outcome: 'up-to-date' } }
  report.runId = session.runId
  const journal = new Journal(session, store, request.command, plan, report)
  try {
    await execute(executionOf(session, request, prepared, session.lockLost), journal)
    return { report: { ...report, outcome: 'succeeded' } }
  } catch (error) {
    await journal.fail(error)
    const cause = error instanceof Error ? error.cause : undefined
    if (cause instanceof BlockedError) addBlockers(report, cause.blockers)
    return { report: { ...report, outcome: report.blockers.length > 0 ? 'blocked' : statusOf(error) }, error }
  }
}

function executionOf(
  session: Session,
  request: RunRequest,
  { store, plan, report, project, surveyed }: Prepared,
  cleanUpSignal: AbortSignal,
): Execution {
  return {
    plan,
    report,
    project: plan.sync ? project : undefined,
    syncLimit: { ms: request.syncTimeoutMs, flag: '--sync-timeout' },
    stage: {
      session,
      store,
      from: plan.from,
      to: plan.to,
      survey: project && lazy(async () => surveyed ?? survey(session, project)),
      stepLimit: { ms: request.stepTimeoutMs, flag: '--step-timeout' },
      cleanUpSignal,
      skipPreview: request.skipPreview,
      onRepairs: (repairs) => report.repairs.push(withoutRepeats(report.repairs, repairs)),
    },
  }
}

function hasHelmfile({ helmfile }: Session, { usesHelmfile }: RunRequest): boolean {
  return Boolean(helmfile.file ?? (usesHelmfile && defaultHelmfile()))
}
