import { applicationId } from '../../../clients/argocd/application.ts'
import { NAMESPACE_MISSING } from '../../diff/predict.ts'
import { isFollowed } from '../../sources/argocd/unit.ts'
import type { ChangeSet } from '../change-set.ts'
import type { Verdict } from '../rule.ts'

/** Only warnings, since an Application outside the plan may bring either, and Argo CD tries again. */
export function lacksOfApplications({ units, changes }: ChangeSet): Verdict[] {
  return units.filter(isFollowed).flatMap((unit) => {
    const homeless = changes.find((it) => it.desired?.unit === unit && it.uncertainty === NAMESPACE_MISSING)
    const lacks = (what: string | undefined, fix: string): Verdict[] =>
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
