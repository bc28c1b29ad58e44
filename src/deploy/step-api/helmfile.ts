import { buildInvocation, buildStates } from '../../clients/helmfile/project.ts'
import { parseValues } from '../../clients/helmfile/state.ts'
import { liveCluster } from '../../plan/cluster.ts'
import { assertUnblocked } from '../../plan/model/finding.ts'
import type { StepContext } from '../../plan/modules/step-context.ts'
import { type Plan, plan, requirePlan } from '../../plan/plan.ts'
import { Preflight } from '../../plan/preflight.ts'
import { openProject } from '../../plan/sources/helm/helmfile/render.ts'
import { helmfileSource } from '../../plan/sources/helm/helmfile/source.ts'
import type { Source } from '../../plan/sources/source.ts'
import { commandLinesOf } from '../../plan/tasks/schedule.ts'
import { ShipstepError } from '../../util/errors.ts'
import type { RunContext } from '../context.ts'

export function helmfileTool(run: RunContext): Omit<StepContext['helmfile'], 'environment'> {
  const { session, journal } = run
  return {
    async sync(selector) {
      if (!selector)
        throw new ShipstepError('helmfile.sync needs a selector', 'Give one, such as name=ingress.')
      const { findingsOfSync: findings = [] } = run.work
      journal.note({ type: 'found', findings })
      assertUnblocked(findings)
      const project = await openProject(session, { selectors: [selector] })
      await deployInStep(run, helmfileSource(session, project, { ledger: journal.ledger }))
    },
    async values<T>() {
      const invocation = buildInvocation(session.helmfile, session.kube.context, session.env)
      return parseValues(await buildStates(invocation, session.signal())) as T
    },
  }
}

/** Plans and deploys for a step, just as the main sync is. A dry run reports what that would do. */
export async function deployInStep(run: RunContext, source: Source): Promise<Plan> {
  const { session, journal, planning } = run
  const result = await plan(liveCluster(session), source, {
    ...planning,
    depth: 'full',
    preflight: new Preflight(session, []),
  })
  journal.note({ type: 'found', findings: result.findings })
  const own = requirePlan(result)
  await run.deploy(run, own)
  if (session.access.mode === 'write') return own
  journal.note({ type: 'repaired', repairs: own.repairs })
  journal.note({ type: 'changed', changes: [...own.changes, ...own.followed.changes] })
  session.log.info(`Would run ${commandLinesOf(own.tasks).join(' and ')}`)
  return own
}
