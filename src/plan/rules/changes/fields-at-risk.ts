import type { Repairs } from '../../../repair/results.ts'
import type { ChangeRule, RuleVerdict } from '../rule.ts'

export const fieldsAtRisk: ChangeRule = {
  id: 'fields-at-risk',
  check: ({ repairs }) => atRiskVerdicts(repairs),
}

/**
 * Returns an error for each object that `--at-risk fail` holds back, and a warning for the others with fields at risk.
 */
export function atRiskVerdicts({ objects }: Repairs): RuleVerdict[] {
  return objects
    .filter(({ atRisk }) => atRisk.length > 0)
    .map(({ group, kind, namespace, name, target, atRisk, outcome }) => ({
      severity: outcome === 'blocked' ? 'error' : 'warning',
      object: { group, kind, namespace, name },
      message: `Somebody else set fields that the manifests of ${target} lack: ${atRisk.join(', ')}`,
      fix: 'Add them to the manifest, or choose with --at-risk keep or --at-risk prune.',
    }))
}
