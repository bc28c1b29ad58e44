import { listAt, textAt } from '../../objects/value-at.ts'
import { podTemplateOf, replicasOf } from '../../objects/workload.ts'
import { warningLines } from '../events.ts'
import { failedHealth, type Health, type Observation } from '../health.ts'

export function claimHealth(observation: Observation): Health {
  const { live: claim, bindsLate } = observation
  const phase = textAt(claim, ['status', 'phase'])
  const details = warningLines(observation, claim.metadata.uid)
  if (phase === 'Bound') return { status: 'healthy', summary: 'it is bound' }
  if (phase === 'Lost') return failedHealth(claim, 'it has lost its volume', details, 0)
  if (bindsLate === false || isUsedByPod(observation))
    return { status: 'progressing', summary: 'it is not bound', details }
  return bindsLate
    ? { status: 'healthy', summary: 'it will be bound when a Pod first uses it' }
    : { status: 'unknown', summary: 'it is not bound, and its StorageClass may not be read' }
}

function isUsedByPod({ live: { metadata }, workloads }: Observation): boolean {
  const volumes = workloads
    .filter(({ live }) => replicasOf(live) > 0)
    .flatMap(({ live }) => listAt(podTemplateOf(live), ['spec', 'volumes']))
  return (
    metadata.annotations?.['volume.kubernetes.io/selected-node'] !== undefined ||
    volumes.some((volume) => textAt(volume, ['persistentVolumeClaim', 'claimName']) === metadata.name)
  )
}
