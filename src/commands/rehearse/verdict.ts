import { ApiError } from '../../clients/kube/api-error.ts'
import { REHEARSAL_WAIT_MS } from '../../state/session.ts'
import { ProgramError, TimedOutError } from '../../util/errors.ts'
import { listOf } from '../../util/text.ts'
import { formatDuration } from '../../util/units.ts'

export interface RehearsalVerdict {
  outcome: 'passed' | 'failed' | 'inconclusive'
  /** Why the rehearsal is inconclusive or, if a wait has failed, what held it up. */
  reasons: string[]
  notExercised: string[]
}

/** What was observed in a rehearsal, apart from the run's own report. */
export interface Observations {
  /** The error that stopped the run, and its causes. It is empty if the run succeeded. */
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

// Helm's and kubectl's words for a wait that has timed out.
const TIMED_OUT = /context deadline exceeded|timed out waiting|not ready/
const CONVERSION = /conversion webhook/

export function judgeRehearsal(observed: Observations): RehearsalVerdict {
  const notExercised = describeNotExercised(observed)
  const doubts = describeDoubts(observed)
  if (doubts.length > 0) return { outcome: 'inconclusive', reasons: doubts, notExercised }
  const { failures, refusedPods } = observed
  return {
    outcome: failures.length === 0 ? 'passed' : 'failed',
    reasons: failures.some(isTimeout) ? refusedPods : [],
    notExercised,
  }
}

/** Lists the reasons why the live cluster might not do what the sandbox did. */
function describeDoubts({ gaps, withheld, conversions, failures, refusedPods }: Observations): string[] {
  const kinds = conversions.length > 0 ? ` for ${listOf(conversions)}` : ''
  return [
    ...gaps,
    withheld.length > 0 && `Without --allow-commands, these were not run: ${listOf([...new Set(withheld)])}`,
    (conversions.length > 0 || failures.some(isConversionFailure)) &&
      `A conversion webhook was needed${kinds}, and the copy reaches none`,
    failures.some(isTimeout) &&
      refusedPods.length === 0 &&
      `A wait did not end in ${formatDuration(REHEARSAL_WAIT_MS)}. It is most likely for an operator, and none runs in the copy`,
  ].filter((line) => line !== false)
}

function describeNotExercised(observed: Observations): string[] {
  const { hasControllers, skippedWebhooks, aggregated, uncompared = [], applications = [] } = observed
  return [
    'No container ran, so health is unknown. Pods, volumes and load balancers were only marked as ready.',
    applications.length > 0 &&
      `No Argo CD ran, so only the plan has judged what it does about ${listOf(applications)}.`,
    uncompared.length > 0 && `These kinds could not be compared before and after: ${listOf(uncompared)}.`,
    skippedWebhooks.length > 0 && `These webhooks were skipped: ${skippedWebhooks.join(', ')}.`,
    aggregated.length > 0 &&
      `These aggregated APIs were absent, also for charts that ask about them: ${aggregated.join(', ')}.`,
    !hasControllers &&
      'There was no kube-controller-manager. So no Pod was created, no rollout or Job ended, quota usage was not updated, and no namespace, claim or orphaning deletion finished.',
  ].filter((line) => line !== false)
}

function isTimeout(error: unknown): boolean {
  return error instanceof TimedOutError || (error instanceof ProgramError && error.outputMatches(TIMED_OUT))
}

function isConversionFailure(error: unknown): boolean {
  if (error instanceof ProgramError) return error.outputMatches(CONVERSION)
  return error instanceof ApiError && CONVERSION.test(error.message)
}
