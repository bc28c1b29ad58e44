import { ApiError } from '../../clients/kube/api-error.ts'
import { REHEARSAL_WAIT_MS } from '../../state/session.ts'
import { ProgramError, TimedOutError } from '../../util/errors.ts'
import { listOf } from '../../util/text.ts'
import { formatDuration } from '../../util/units.ts'

export interface RehearsalVerdict {
  outcome: 'passed' | 'failed' | 'inconclusive'
  /** Why it is inconclusive. For a failed wait, what held it up. */
  reasons: string[]
  notExercised: string[]
}

/** What was seen of a rehearsal, apart from the run's own report. */
export interface Observations {
  /** What stopped the run, and all that led to that. Empty if nothing did. */
  failures: unknown[]
  gaps: string[]
  withheld: string[]
  uncompared?: string[]
  /** The kinds that the run wrote, and that only a conversion webhook could have handled. */
  conversions: string[]
  /** Why controllers could not create Pods. */
  refusedPods: string[]
  skippedWebhooks: string[]
  aggregated: string[]
  hasControllers: boolean
  /** The Argo CD Applications and ApplicationSets that the run has changed. */
  applications?: string[]
}

// As Helm and kubectl say it.
const RAN_OUT = /context deadline exceeded|timed out waiting|not ready/
const CONVERSION = /conversion webhook/

export function verdictOn(seen: Observations): RehearsalVerdict {
  const { failures, refusedPods, hasControllers, uncompared = [], applications = [] } = seen
  const hasRunOut = failures.some(
    (it) => it instanceof TimedOutError || (it instanceof ProgramError && it.outputMatches(RAN_OUT)),
  )
  const needsConversion = failures.some((it) =>
    it instanceof ProgramError
      ? it.outputMatches(CONVERSION)
      : it instanceof ApiError && CONVERSION.test(it.message),
  )
  const doubts = [
    ...seen.gaps,
    ...(seen.withheld.length > 0
      ? [`Without --allow-commands, these were not run: ${listOf([...new Set(seen.withheld)])}`]
      : []),
    ...(seen.conversions.length > 0 || needsConversion
      ? [
          `A conversion webhook was needed${seen.conversions.length > 0 ? ` for ${listOf(seen.conversions)}` : ''}, and the copy reaches none`,
        ]
      : []),
    ...(hasRunOut && refusedPods.length === 0
      ? [
          `A wait did not end in ${formatDuration(REHEARSAL_WAIT_MS)}. It is most likely for an operator, and none runs in the copy`,
        ]
      : []),
  ]
  const notExercised = [
    'No container ran, so health is unknown. Pods, volumes and load balancers were only marked as ready.',
    applications.length > 0 &&
      `No Argo CD ran, so only the plan has judged what it does about ${listOf(applications)}.`,
    uncompared.length > 0 && `These kinds could not be compared before and after: ${listOf(uncompared)}.`,
    seen.skippedWebhooks.length > 0 && `These webhooks were skipped: ${seen.skippedWebhooks.join(', ')}.`,
    seen.aggregated.length > 0 &&
      `These aggregated APIs were absent, also for charts that ask about them: ${seen.aggregated.join(', ')}.`,
    !hasControllers &&
      'There was no kube-controller-manager. So no Pod was created, no rollout or Job ended, quota usage was not updated, and no namespace, claim or orphaning deletion finished.',
  ].filter((line) => line !== false)
  if (doubts.length > 0) return { outcome: 'inconclusive', reasons: doubts, notExercised }
  return {
    outcome: failures.length === 0 ? 'passed' : 'failed',
    reasons: hasRunOut ? refusedPods : [],
    notExercised,
  }
}
