import { applicationId } from '../../../../clients/argocd/application.ts'
import type { ChangeSet } from '../../../diff/change-set.ts'
import { isApplicationUnit } from '../../../sources/argocd/unit.ts'
import type { RuleVerdict } from '../../rule.ts'

/**
 * Warns of an Application whose project or namespace is missing. It is no error, since another Application may create
 * either, and Argo CD retries.
 */
export function missingApplicationPrerequisites({ units, changes }: ChangeSet): RuleVerdict[] {
  return units.filter(isApplicationUnit).flatMap((unit) => {
    const homeless = changes.find(
      (it) =>
        it.desired?.unit === unit &&
        it.prediction.basis === 'unjudged' &&
        it.prediction.lacks === 'namespace',
    )
    const lacks = (what: string | undefined, fix: string): RuleVerdict[] =>
      what
        ? [
            {
              severity: 'warning',
              object: applicationId(unit),
              message: `It needs ${what}, which does not exist, and nothing in this plan creates it`,
              fix,
            },
          ]
        : []
    return [
      ...lacks(
        unit.missingProject && `AppProject ${unit.missingProject}`,
        'Correct spec.project, or create that project.',
      ),
      ...lacks(
        homeless && `the namespace ${homeless.id.namespace}`,
        'Create it. The sync option CreateNamespace=true does that for the destination.',
      ),
    ]
  })
}
