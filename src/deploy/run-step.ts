import { once } from 'node:events'
import { types } from 'node:util'
import { listApplications, readApplication } from '../clients/argocd/installation.ts'
import type { Step } from '../plan/modules/define.ts'
import type { StepContext } from '../plan/modules/step-context.ts'
import type { TaskOf, TaskOutcome } from '../plan/tasks/task.ts'
import type { Session } from '../state/session.ts'
import { messageWithHint, ShipstepError } from '../util/errors.ts'
import { withTimeLimit } from '../util/signal-scope.ts'
import { didYouMean } from '../util/text.ts'
import { sleep } from '../util/time.ts'
import type { RunContext } from './context.ts'
import { Calls } from './step-api/calls.ts'
import { createContext } from './step-api/context.ts'
import { PreviewEnded } from './step-api/writes.ts'

// How long an aborted step gets for its own `finally` blocks. Code that heeds no signal is then abandoned, and its
// clients refuse further calls.
const GRACE_MS = 2000

export async function runOrPreview(run: RunContext, { key, step }: TaskOf<'step'>): Promise<TaskOutcome> {
  const { access, log } = run.session
  if (access.mode === 'dry-run') {
    if (!step.previewable) return { status: 'not-previewed' }
    log.info(`Step ${key} (dry run)`)
  }
  try {
    const note = await runStep(run, key, step)
    if (!note) run.journal.note({ type: 'wrote', by: 'other' })
    return note ? { status: 'skipped', note } : undefined
  } catch (error) {
    if (error instanceof PreviewEnded)
      return { status: 'not-previewed', note: `previewed only until ${error.message}` }
    throw error
  }
}

/** Runs a step's code and then its clean-ups. Returns the reason if the step was skipped. */
async function runStep(shared: RunContext, key: string, step: Step): Promise<string | undefined> {
  const { session, stepLimit, cleanUpSignal } = shared
  const cleanUps: (() => unknown)[] = []
  const calls = new Calls(key)
  const supervise = <T>(outer: AbortSignal, work: (signal: AbortSignal) => Promise<T>): Promise<T> =>
    withTimeLimit(outer, stepLimit, (signal) => untilFinished(work(signal), signal, calls), calls.outlived())

  const [outcome] = await Promise.allSettled([
    supervise(session.signal(), (signal) =>
      perform(session, key, step, createContext(shared, signal, cleanUps, calls)),
    ),
  ])
  const failures: string[] = []
  for (let cleanUp = cleanUps.pop(); cleanUp; cleanUp = cleanUps.pop()) {
    await supervise(cleanUpSignal, async () => cleanUp()).catch((error: unknown) =>
      failures.push(`A clean-up failed: ${messageWithHint(error)}`),
    )
  }
  if (outcome.status === 'rejected') {
    for (const failure of failures) session.log.warn(failure)
    throw outcome.reason
  }
  if (failures.length > 0) throw new ShipstepError(failures.join('\n  '))
  // A call that a clean-up did not await may have failed.
  session.signal().throwIfAborted()
  return outcome.value
}

async function perform(
  session: Session,
  key: string,
  step: Step,
  context: StepContext,
): Promise<string | undefined> {
  const { application } = step
  if (application && !(await readApplication(session.argocd, application))) {
    const names = (await listApplications(session.argocd)).map(({ metadata }) => metadata.name)
    session.log.warn(
      `Step ${step.id} is skipped, as there is no Application ${application}.${didYouMean(application, names)}`,
    )
    session.rehearsal?.lackingApplication.push(key)
    return `There is no Application ${application}`
  }
  if (step.when) {
    const applies: unknown = await step.when(context)
    // A forgotten `return` must not skip the step for good.
    if (typeof applies !== 'boolean')
      throw new ShipstepError(`Its \`when\` gave ${typeof applies}`, 'Have it return true or false.')
    if (!applies) return 'Its `when` is false'
  }
  if (application) await context.argocd.wait(application)
  if (types.isGeneratorObject(await step.run(context)))
    throw new ShipstepError('Its `run` gave a generator, whose code never ran', 'Use an async function.')
  return undefined
}

/** Awaits `work`, or gives up soon after the signal. It never returns while one of the step's calls is under way. */
async function untilFinished<T>(work: Promise<T>, signal: AbortSignal, calls: Calls): Promise<T> {
  const settled = Promise.allSettled([work])
  if (!signal.aborted) await Promise.race([settled, once(signal, 'abort')])
  await calls.finish(signal)
  if (signal.aborted) await Promise.race([settled, sleep(GRACE_MS)])
  // Even if the step has caught the interrupt and returned, it has not done all its work.
  signal.throwIfAborted()
  return work
}
