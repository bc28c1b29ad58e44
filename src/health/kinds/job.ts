import { trueCondition } from '../../objects/status.ts'
import { valueAt } from '../../objects/value-at.ts'
import { failedHealth, type Health, type Observation } from '../health.ts'
import { hasEnded } from './containers.ts'
import { explainPods, isUnready } from './pods.ts'
import { podCreationError, refusedPodHealth } from './workload.ts'

const SHORTEST_USEFUL_TTL_SECONDS = 60

export function jobHealth(observation: Observation): Health {
  const { live: job, pods = [] } = observation
  if (trueCondition(job, 'Complete')) return { status: 'healthy', summary: 'it is complete' }
  const unready = pods.filter(isUnready)
  const { reason, faults, ...explanation } = explainPods(observation, unready, { isRetried: true })
  const failure = trueCondition(job, 'Failed') ?? trueCondition(job, 'FailureTarget')
  if (failure) {
    // A failed Job deletes its Pods that have not ended, and a time to live deletes the rest.
    const isKept = !(Number(valueAt(job, ['spec', 'ttlSecondsAfterFinished'])) < SHORTEST_USEFUL_TTL_SECONDS)
    const { logs } = explainPods(observation, isKept ? unready.filter(hasEnded) : [])
    return { ...failedHealth(job, failure.reason ?? 'it has failed', explanation.details, 0), logs }
  }
  if (valueAt(job, ['spec', 'suspend'])) return { status: 'not-rolled-out', summary: 'it is suspended' }

  const refusal = podCreationError(observation, pods.length === 0 && !valueAt(job, ['status', 'active']))
  if (refusal) return refusedPodHealth(job, refusal)
  const summary = `${reason ? `${reason}: ` : ''}it has not ended`
  return { status: faults.length > 0 ? 'failed' : 'progressing', summary, ...explanation, faults }
}
