import { once } from 'node:events'
import { setImmediate } from 'node:timers/promises'
import { findApplication } from '../argocd/installation.ts'
import { explain, ShipstepError } from '../errors.ts'
import type { Step } from '../modules/define.ts'
import type { StepContext } from '../modules/step-context.ts'
import type { Session } from '../session/session.ts'
import { withinLimit } from '../session/signals.ts'
import { sleep } from '../time.ts'
import { createContext, type Stage } from '../toolkit/context.ts'

// For a step's own `finally` blocks. Code that heeds no signal is then left behind, with clients that refuse it.
const GRACE_MS = 2000

/** Runs a step and then its clean-ups. Gives the reason if it was skipped. */
export async function runStep(stage: Stage, step: Step): Promise<string | undefined> {
  const { session, stepLimit, cleanUpSignal } = stage
  const cleanUps: (() => unknown)[] = []
  const calls = new Set<Promise<unknown>>()
  const supervise = <T>(outer: AbortSignal, work: (signal: AbortSignal) => Promise<T>): Promise<T> =>
    withinLimit(outer, stepLimit, (signal) => untilAborted(work(signal), signal, calls))

  const [outcome] = await Promise.allSettled([
    supervise(session.signal(), (signal) =>
      perform(session, step, createContext(stage, signal, cleanUps, calls)),
    ),
  ])
  const failures: string[] = []
  for (let cleanUp = cleanUps.pop(); cleanUp; cleanUp = cleanUps.pop()) {
    await supervise(cleanUpSignal, async () => cleanUp()).catch((error: unknown) =>
      failures.push(`A clean-up failed: ${explain(error)}`),
    )
  }
  if (outcome.status === 'rejected') {
    for (const failure of failures) session.log.warn(failure)
    throw outcome.reason
  }
  if (failures.length > 0) throw new ShipstepError(failures.join('\n  '))
  return outcome.value
}

async function perform(session: Session, step: Step, context: StepContext): Promise<string | undefined> {
  const { application } = step
  if (application && !(await findApplication(session.argocd, application)))
    return `There is no Application ${application}`
  if (step.when) {
    const applies: unknown = await step.when(context)
    // A forgotten `return` must not skip the step for good.
    if (typeof applies !== 'boolean')
      throw new ShipstepError(`Its \`when\` gave ${typeof applies}`, 'Have it return true or false.')
    if (!applies) return 'Its `when` is false'
  }
  if (application) await context.argocd.wait(application)
  await step.run(context)
  return undefined
}

/** Ends with `work`, or soon after the signal; but never while a call that writes is under way. */
async function untilAborted<T>(
  work: Promise<T>,
  signal: AbortSignal,
  calls: Set<Promise<unknown>>,
): Promise<T> {
  const settled = Promise.allSettled([work])
  if (!signal.aborted) await Promise.race([settled, once(signal, 'abort')])
  do {
    await Promise.allSettled(calls)
    // Lets a call that nobody awaited fail the run, or start the next.
    await setImmediate()
  } while (calls.size > 0 && !signal.aborted)
  if (signal.aborted) await Promise.race([settled, sleep(GRACE_MS)])
  // Even if the step has caught the interrupt and returned, it has not done all its work.
  signal.throwIfAborted()
  return work
}
