import type { StepContext } from '../../plan/modules/step-context.ts'
import { type ApplierSources, createApplierLookup } from '../../repair/next-applier.ts'
import { fix } from '../../repair/repair.ts'
import type { Coverage, Repairs } from '../../repair/results.ts'
import { scan } from '../../repair/scan.ts'
import type { Session } from '../../state/session.ts'
import { ShipstepError } from '../../util/errors.ts'
import { assertRepaired } from '../repairs.ts'

export function lastAppliedTool(
  session: Session,
  rendered: ApplierSources['rendered'],
  onRepairs: (repairs: Repairs) => void,
): StepContext['lastApplied'] {
  const { kube, log, access, overrides, signal } = session
  const assertComplete = ({ gaps }: Coverage): void => {
    signal().throwIfAborted()
    if (gaps.length > 0) throw new ShipstepError(`The scan is incomplete. ${gaps.join('\n  ')}`)
  }
  return {
    async scan(selection) {
      const lookUpApplier = createApplierLookup(session, {
        rendered,
        warnsOnce: true,
        manager: overrides.manager,
      })
      const report = await scan({ kube, log, lookUpApplier }, { ...selection, ...overrides })
      assertComplete(report)
      return report
    },
    async fix(options) {
      const lookUpApplier = createApplierLookup(session, {
        rendered,
        warnsOnce: true,
        manager: overrides.manager ?? options?.manager,
      })
      const report = await fix({ kube, log, lookUpApplier }, access, { ...options, ...overrides })
      onRepairs(report)
      assertComplete(report)
      assertRepaired(report)
      return report
    },
  }
}
