import { trueCondition } from '../../objects/status.ts'
import { valueAt } from '../../objects/value-at.ts'
import { failedHealth, type Health, type Observation } from '../health.ts'
import { explainPods, isUnready } from './pods.ts'
import { podCreationError, refusedPodHealth } from './workload.ts'

export function jobHealth(observation: Observation): Health {
  const { live: job, pods = [] } = observation
  if (trueCondition(job, 'Complete')) return { status: 'healthy', summary: 'it is complete' }
  const { reason, details, faults } = explainPods(observation, pods.filter(isUnready), { isRetried: true })
  const failure = trueCondition(job, 'Failed') ?? trueCondition(job, 'FailureTarget')
  if (failure) return failedHealth(job, failure.reason ?? 'it has failed', details, 0)
  if (valueAt(job, ['spec', 'suspend'])) return { status: 'not-rolled-out', summary: 'it is suspended' }

  const refusal = podCreationError(observation, pods.length === 0 && !valueAt(job, ['status', 'active']))
  if (refusal) return refusedPodHealth(job, refusal)
  const summary = `${reason ? `${reason}: ` : ''}it has not ended`
  return { status: faults.length > 0 ? 'failed' : 'progressing', summary, details, faults }
}
