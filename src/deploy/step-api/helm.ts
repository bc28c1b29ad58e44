import { readHistory, recordStorage } from '../../clients/helm/records.ts'
import type { StepContext } from '../../plan/modules/step-context.ts'
import { uninstallSource } from '../../plan/sources/helm/uninstall.ts'
import { ShipstepError } from '../../util/errors.ts'
import type { RunContext } from '../context.ts'
import { deployInStep } from './helmfile.ts'
import { timeoutOf } from './wait.ts'

export function helmTool(run: RunContext): StepContext['helm'] {
  const { session, journal } = run
  return {
    async uninstall({ namespace, name }, options = {}) {
      if (!namespace || !name)
        throw new ShipstepError(
          'helm.uninstall needs a namespace and a name',
          "Call it as helm.uninstall({ namespace: 'shop', name: 'db' }).",
        )
      const history = await readHistory(session.kube, recordStorage(session.env), { namespace, name })
      if (!history) return false
      const manner = {
        waits: options.wait ?? false,
        timeout: `${Math.ceil(Math.min(timeoutOf(session, options), 2 ** 31) / 1000)}s`,
      }
      const { releases } = await deployInStep(
        run,
        uninstallSource(session, { namespace, name }, history, manner),
      )
      for (const release of releases) journal.note({ type: 'uninstalled', release })
      return true
    },
  }
}
