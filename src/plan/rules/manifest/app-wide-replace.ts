import { parseDeclaredApplication } from '../../../clients/argocd/declared-application.ts'
import type { ManifestRule } from './support/rule.ts'

export const appWideReplace: ManifestRule = {
  id: 'app-wide-replace',
  check({ manifest }) {
    const application = parseDeclaredApplication(manifest)
    if (!application?.syncOptions.includes('Replace=true')) return []
    const { syncOptions, syncPolicyPath } = application
    return [
      {
        severity: 'warning',
        message:
          'Replace=true overwrites every object of the app whole, with the fields that controllers set, and it overrides ServerSideApply=true.',
        fix: 'If it is there for large objects, put this in its place:\n- ServerSideApply=true',
        at: [...syncPolicyPath, 'syncOptions', syncOptions.indexOf('Replace=true')],
      },
    ]
  },
}
