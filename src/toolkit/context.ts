import type { StepContext } from '../modules/step-context.ts'
import type { Sources } from '../repair/next-applier.ts'
import type { Session } from '../session/session.ts'
import type { TimeLimit } from '../session/signals.ts'
import type { LedgerStore } from '../state/ledger.ts'
import type { PrepareOptions } from '../sync/sync.ts'
import { argoCdTool, pauseAutoSync } from './argocd.ts'
import { execTool } from './exec.ts'
import { helmfileTool } from './helmfile.ts'
import { kubeTool } from './kube.ts'
import { lastAppliedTool } from './last-applied.ts'
import { waitTool } from './wait.ts'

/** What all the steps of one run share. */
export interface Stage extends PrepareOptions, Pick<StepContext, 'from' | 'to'> {
  session: Session
  store: LedgerStore
  survey: Sources['survey']
  stepLimit: TimeLimit
  /** What still stops a clean-up, when an interrupt does not. */
  cleanUpSignal: AbortSignal
}

/** A step's context. It collects the step's clean-ups, and the calls that write while they are under way. */
export function createContext(
  stage: Stage,
  signal: AbortSignal,
  cleanUps: (() => unknown)[],
  calls: Set<Promise<unknown>>,
): StepContext {
  const { session, store, survey, onRepairs, from, to } = stage
  const defer = (cleanUp: () => unknown): void => void cleanUps.push(cleanUp)
  const tracked =
    <Args extends unknown[], T>(call: (...args: Args) => Promise<T>) =>
    (...args: Args): Promise<T> => {
      const pending = call(...args)
      calls.add(pending)
      return pending.finally(() => calls.delete(pending))
    }
  const kube = kubeTool(session)
  const lastApplied = lastAppliedTool(session, survey, onRepairs)
  const argocd = argoCdTool(session, onRepairs)
  return {
    kube: {
      ...kube,
      apply: tracked(kube.apply),
      patch: tracked(kube.patch) as typeof kube.patch,
      delete: tracked(kube.delete),
      restart: tracked(kube.restart),
      scale: tracked(kube.scale),
    },
    lastApplied: { ...lastApplied, fix: tracked(lastApplied.fix) },
    helmfile: { sync: tracked(helmfileTool(session, stage).sync) },
    argocd: {
      ...argocd,
      enableServerSideApply: tracked(argocd.enableServerSideApply),
      sync: tracked(argocd.sync),
      pauseAutoSync: tracked((application) => pauseAutoSync(session, store, application, defer)),
    },
    exec: tracked(execTool(session)),
    waitFor: waitTool(session),
    defer,
    log: { info: (message) => session.log.info(message), warn: (message) => session.log.warn(message) },
    signal,
    dryRun: !session.backups,
    from,
    to,
  }
}
