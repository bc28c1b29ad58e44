import { type LabelSelector, selects } from '../../objects/labels.ts'
import { listAt, textAt, valueAt } from '../../objects/value-at.ts'
import { podLabelsOf, replicasOf } from '../../objects/workload.ts'
import { failedHealth, type Health, type Observation, warningLines } from '../health.ts'

export function serviceHealth(observation: Observation): Health {
  const { live: service, endpoints, wasHealthy } = observation
  const isLoadBalancer = textAt(service, ['spec', 'type']) === 'LoadBalancer'
  if (isLoadBalancer && listAt(service, ['status', 'loadBalancer', 'ingress']).length === 0) {
    const details = warningLines(observation, service.metadata.uid)
    return { status: 'progressing', summary: 'its load balancer has no address', details }
  }
  if (!endpoints) return { status: 'unknown', summary: 'its endpoints may not be read' }
  if (endpoints.ready > 0) return { status: 'healthy', summary: 'it has a ready endpoint' }
  // A Service without endpoints fails only if it had some before, since many charts have one for an optional component.
  if (!wasHealthy || expectsNoEndpoints(observation))
    return { status: 'unknown', summary: 'it has no ready endpoint' }
  return endpoints.all > 0
    ? { status: 'progressing', summary: 'none of its endpoints is ready' }
    : failedHealth(service, 'it has lost its endpoints', [
        'Compare its selector and its target ports with its Pods.',
      ])
}

function expectsNoEndpoints({ live, workloads }: Observation): boolean {
  if (textAt(live, ['spec', 'type']) === 'ExternalName') return true
  const matchLabels = valueAt(live, ['spec', 'selector']) as LabelSelector['matchLabels']
  const selected = workloads.filter(
    (workload) => matchLabels && selects({ matchLabels }, podLabelsOf(workload)),
  )
  return selected.length > 0 && selected.every((workload) => replicasOf(workload) === 0)
}
