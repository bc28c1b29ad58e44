import { environmentOf } from '../../clients/helmfile/project.ts'
import type { KubeClient } from '../../clients/kube/client.ts'
import type { ListQuery, StepContext } from '../../plan/modules/step-context.ts'
import type { Repairs } from '../../repair/results.ts'
import type { Session } from '../../state/session.ts'
import type { RunContext } from '../context.ts'
import { argoCdTool, pauseAutoSync } from './argocd.ts'
import type { Calls } from './calls.ts'
import { execTool } from './exec.ts'
import { helmTool } from './helm.ts'
import { helmfileTool } from './helmfile.ts'
import { kubeTool } from './kube.ts'
import { lastAppliedTool } from './last-applied.ts'
import { waitTool } from './wait.ts'
import { StepWrites } from './writes.ts'

/** A step's context. It collects the step's clean-ups, and keeps track of its calls. */
export function createContext(
  shared: RunContext,
  signal: AbortSignal,
  cleanUps: (() => unknown)[],
  calls: Calls,
): StepContext {
  const { journal, rendered, versions } = shared
  const addRepairs = (repairs: Repairs): void => journal.note({ type: 'repaired', repairs })
  const session = withWritesReported(shared)
  const writes = new StepWrites(session, (changes) => journal.note({ type: 'changed', changes }))
  const defer = (cleanUp: () => unknown): void => void cleanUps.push(cleanUp)
  const { list, ...kube } = kubeTool(session, writes)
  const { wait, ...argocd } = argoCdTool(session, addRepairs)
  return {
    kube: { ...calls.trackAll(kube), list: <T>(query: ListQuery) => calls.trackItems(list<T>(query)) },
    lastApplied: calls.trackAll(lastAppliedTool(shared.session, rendered, addRepairs)),
    helmfile: {
      ...calls.trackAll(helmfileTool({ ...shared, session })),
      environment: environmentOf(session.helmfile, session.env),
    },
    helm: calls.trackAll(helmTool({ ...shared, session })),
    argocd: {
      ...calls.trackAll(argocd),
      wait: calls.trackWait(wait),
      pauseAutoSync: calls.track((application) => pauseAutoSync({ session, journal }, application, defer)),
    },
    exec: calls.track(execTool(session)),
    waitFor: calls.trackWait(waitTool(session, writes)),
    defer,
    log: { info: (message) => session.log.info(message), warn: (message) => session.log.warn(message) },
    signal,
    dryRun: session.access.mode === 'dry-run',
    rehearsal: session.rehearsal !== undefined,
    ...versions,
  }
}

function withWritesReported({ session, journal }: RunContext): Session {
  const reporting = (kube: KubeClient): KubeClient =>
    kube.withGuard({
      async untilMayWrite() {
        await kube.untilMayWrite()
        journal.note({ type: 'wrote', by: 'step' })
      },
    })
  return {
    ...session,
    kube: reporting(session.kube),
    argocd: { ...session.argocd, kube: reporting(session.argocd.kube) },
  }
}
