import { trueCondition } from '../../objects/status.ts'
import { valueAt } from '../../objects/value-at.ts'
import { failing, type Health, type Sighting } from '../health.ts'
import { explainPods, isUnready } from './pods.ts'
import { POD_REFUSED, patienceWith, refusalOf } from './workload.ts'

export function jobHealth(sighting: Sighting): Health {
  const { live: job, pods = [] } = sighting
  if (trueCondition(job, 'Complete')) return { status: 'healthy', summary: 'it is complete' }
  const { reason, details, faults } = explainPods(sighting, pods.filter(isUnready), { isRetried: true })
  const failure = trueCondition(job, 'Failed') ?? trueCondition(job, 'FailureTarget')
  if (failure) return failing(job, failure.reason ?? 'it has failed', details, 0)
  if (valueAt(job, ['spec', 'suspend'])) return { status: 'not-rolled-out', summary: 'it is suspended' }

  const refusal = refusalOf(sighting, pods.length === 0 && !valueAt(job, ['status', 'active']))
  if (refusal) return failing(job, POD_REFUSED, [refusal], patienceWith(refusal))
  const summary = `${reason ? `${reason}: ` : ''}it has not ended`
  return { status: faults.length > 0 ? 'failed' : 'progressing', summary, details, faults }
}
