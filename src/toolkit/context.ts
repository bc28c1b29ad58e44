import type { ListQuery, StepContext } from '../modules/step-context.ts'
import type { Sources } from '../repair/next-applier.ts'
import type { Session } from '../session/session.ts'
import type { TimeLimit } from '../session/signals.ts'
import type { LedgerStore } from '../state/ledger.ts'
import type { PrepareOptions } from '../sync/sync.ts'
import { argoCdTool, pauseAutoSync } from './argocd.ts'
import type { Calls } from './calls.ts'
import { execTool } from './exec.ts'
import { helmfileTool } from './helmfile.ts'
import { kubeTool } from './kube.ts'
import { lastAppliedTool } from './last-applied.ts'
import { waitTool } from './wait.ts'

/** What all the steps of one run share. */
export interface StepSetting extends PrepareOptions, Pick<StepContext, 'from' | 'to'> {
  session: Session
  store: LedgerStore
  survey: Sources['survey']
  stepLimit: TimeLimit
  /** What still stops a clean-up, when an interrupt does not. */
  cleanUpSignal: AbortSignal
}

/** A step's context. It collects the step's clean-ups, and keeps track of its calls. */
export function createContext(
  shared: StepSetting,
  signal: AbortSignal,
  cleanUps: (() => unknown)[],
  calls: Calls,
): StepContext {
  const { session, store, survey, onRepairs, from, to } = shared
  const defer = (cleanUp: () => unknown): void => void cleanUps.push(cleanUp)
  const { list, ...kube } = kubeTool(session)
  const { wait, ...argocd } = argoCdTool(session, onRepairs)
  return {
    kube: { ...calls.trackAll(kube), list: <T>(query: ListQuery) => calls.trackItems(list<T>(query)) },
    lastApplied: calls.trackAll(lastAppliedTool(session, survey, onRepairs)),
    helmfile: calls.trackAll(helmfileTool(session, shared)),
    argocd: {
      ...calls.trackAll(argocd),
      wait: calls.trackWait(wait),
      pauseAutoSync: calls.track((application) => pauseAutoSync(session, store, application, defer)),
    },
    exec: calls.track(execTool(session)),
    waitFor: calls.trackWait(waitTool(session)),
    defer,
    log: { info: (message) => session.log.info(message), warn: (message) => session.log.warn(message) },
    signal,
    dryRun: !session.backups,
    from,
    to,
  }
}
