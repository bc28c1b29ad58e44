import { buildInvocation, buildStates } from '../../clients/helmfile/project.ts'
import { parseValues } from '../../clients/helmfile/state.ts'
import { liveCluster } from '../../plan/cluster.ts'
import type { StepContext } from '../../plan/modules/step-context.ts'
import { plan, requirePlan } from '../../plan/plan.ts'
import { Preflight } from '../../plan/preflight.ts'
import { openProject } from '../../plan/sources/helm/helmfile/render.ts'
import { helmfileSource } from '../../plan/sources/helm/helmfile/source.ts'
import { commandLinesOf } from '../../plan/tasks/schedule.ts'
import { ShipstepError } from '../../util/errors.ts'
import { deploy, prepareToDeploy } from '../deploy.ts'
import type { StepRun } from '../run.ts'

export function helmfileTool(run: StepRun): Omit<StepContext['helmfile'], 'environment'> {
  const { session, report, planning } = run
  return {
    async sync(selector) {
      if (!selector)
        throw new ShipstepError('helmfile.sync needs a selector', 'Give one, such as name=ingress.')
      const source = helmfileSource(session, await openProject(session, { selectors: [selector] }), {
        ledger: run.store.ledger,
      })
      const result = await plan(liveCluster(session), source, {
        ...planning,
        depth: 'full',
        preflight: new Preflight(session, []),
      })
      report.addFindings(result.findings)
      const own = requirePlan(result)
      await prepareToDeploy(run, own)
      await deploy(run, own)
      if (session.access.mode === 'write') return
      report.addRepairs(own.repairs)
      report.addChanges([...own.changes, ...own.followed.changes])
      session.log.info(`Would run ${commandLinesOf(own.tasks).join(' and ')}`)
    },
    async values<T>() {
      const invocation = buildInvocation(session.helmfile, session.kube.context, session.env)
      return parseValues(await buildStates(invocation, session.signal())) as T
    },
  }
}
