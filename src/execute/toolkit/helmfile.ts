import { ShipstepError } from '../../errors.ts'
import { buildStates, invocationOf } from '../../helmfile/project.ts'
import { parseValues } from '../../helmfile/state.ts'
import type { StepContext } from '../../modules/step-context.ts'
import { planSync } from '../../plan/plan.ts'
import { preflight } from '../../plan/preflight.ts'
import { assertUnblocked } from '../../rules/finding.ts'
import { openProject } from '../../sources/helmfile/render.ts'
import { Sync } from '../helmfile.ts'
import type { RunContext } from './context.ts'

export function helmfileTool(setting: RunContext): Omit<StepContext['helmfile'], 'environment'> {
  const { session, planOptions, onChanges } = setting
  return {
    async sync(selector) {
      if (!selector)
        throw new ShipstepError('helmfile.sync needs a selector', 'Give one, such as name=ingress.')
      const { findings, paired } = await preflight(session, [], await openProject(session, [selector]))
      if (!paired) return assertUnblocked(findings)
      const plan = await planSync(session, paired, planOptions)
      setting.onFindings(plan.findings)
      assertUnblocked(plan.findings)
      if (session.access.mode === 'dry-run') {
        setting.onRepairs(plan.forecast.repairs)
        onChanges(plan.forecast.changes, plan.forecast)
        return session.log.info(`Would run ${plan.commands.join(' and ')}`)
      }
      const sync = new Sync(setting, plan)
      await sync.prepare()
      await sync.applyCrds()
      await sync.runHelmfile()
    },
    async values<T>() {
      const invocation = invocationOf(session.helmfile, session.kube.context, session.env)
      return parseValues(await buildStates(invocation, session.signal())) as T
    },
  }
}
