import { ShipstepError } from '../errors.ts'
import type { StepContext } from '../modules/step-context.ts'
import { assertUnblocked } from '../rules/finding.ts'
import type { Session } from '../session/session.ts'
import { applyCrds } from '../sync/crds.ts'
import { preflight } from '../sync/preflight.ts'
import { openProject } from '../sync/survey.ts'
import { type PrepareOptions, prepareSync, sync } from '../sync/sync.ts'

export function helmfileTool(session: Session, options: PrepareOptions): StepContext['helmfile'] {
  return {
    async sync(selector) {
      if (!selector)
        throw new ShipstepError('helmfile.sync needs a selector', 'Give one, such as name=ingress.')
      const { blockers, survey } = await preflight(session, [], await openProject(session, [selector]))
      assertUnblocked(blockers)
      if (!survey) return
      const preparation = await prepareSync(session, survey, options)
      assertUnblocked(preparation.blockers)
      if (!session.backups) return session.log.info(`Would run ${preparation.plan.commands.join(' and ')}`)
      await applyCrds(session, survey)
      await sync(session, preparation)
    },
  }
}
