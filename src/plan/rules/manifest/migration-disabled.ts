import { parseDeclaredApplication } from '../../../clients/argocd/declared-application.ts'
import { editFix, jqPath } from './support/fixes.ts'
import type { ManifestRule } from './support/rule.ts'

const OPTION = 'ClientSideApplyMigration=false'

export const migrationDisabled: ManifestRule = {
  id: 'migration-disabled',
  check(subject) {
    const application = parseDeclaredApplication(subject.manifest)
    if (!application?.syncOptions.includes(OPTION)) return []
    const path = [...application.syncPolicyPath, 'syncOptions']
    return [
      {
        severity: 'warning',
        message: `${OPTION} works around a bug in Argo CD 3.1 to 3.3.1. Left in, it can keep fields with their client-side owner, where no sync prunes them.`,
        fix: editFix(subject, 'On Argo CD 3.3.2 or later, delete it.', `${jqPath(path)} -= ["${OPTION}"]`),
        at: [...path, application.syncOptions.indexOf(OPTION)],
      },
    ]
  },
}
