import { listOf } from '../../../util/text.ts'
import type { ChangeSet } from '../../diff/change-set.ts'
import { type ChangeRule, eachChange, eachRelease, type RuleVerdict } from '../rule.ts'

export const notPreviewed: ChangeRule = {
  id: 'not-previewed',
  check: (changeSet, context) => [
    ...objects(changeSet, context),
    ...releases(changeSet, context),
    ...unseenWarnings(changeSet),
  ],
}

const objects = eachChange(({ prediction }) =>
  prediction.basis === 'unjudged'
    ? {
        severity: 'warning',
        message: `The API server cannot judge it yet: ${prediction.reason}`,
        fix: 'No action is needed if that is expected.',
      }
    : undefined,
)

const releases = eachRelease(({ renderFailure }) =>
  renderFailure
    ? {
        severity: 'warning',
        message: `Its changes are unknown, and no rule has looked at them: ${renderFailure}`,
        fix: 'Plan again once it can be rendered.',
      }
    : undefined,
)

function unseenWarnings({ queries: { forbidden, undecided }, preview }: ChangeSet): RuleVerdict[] {
  const warning = (message: string, fix: string): RuleVerdict[] => [{ severity: 'warning', message, fix }]
  return [
    ...(preview === 'read-only'
      ? warning(
          'The API server has validated nothing: the changes come from the manifests, and are not certain',
          'Plan with an account that may write, for the dry runs. A sync does them before it writes.',
        )
      : []),
    ...(forbidden.size > 0
      ? warning(
          `This user may not ${listOf([...forbidden].sort())}, so the plan cannot see all that the sync may break`,
          'Ask for those permissions. Pods are created only in dry runs.',
        )
      : []),
    ...[...undecided]
      .sort()
      .flatMap((reason) =>
        warning(`The API server cannot judge some new Pods: ${reason}`, 'Fix that, and plan again.'),
      ),
  ]
}
