import { listAt, textAt } from '../../objects/value-at.ts'
import { podTemplateOf, replicasOf } from '../../objects/workload.ts'
import { failing, type Health, type Sighting, warningLines } from '../health.ts'

export function claimHealth(sighting: Sighting): Health {
  const { live: claim, bindsLate } = sighting
  const phase = textAt(claim, ['status', 'phase'])
  const details = warningLines(sighting, claim.metadata.uid)
  if (phase === 'Bound') return { status: 'healthy', summary: 'it is bound' }
  if (phase === 'Lost') return failing(claim, 'it has lost its volume', details, 0)
  if (bindsLate === false || isUsed(sighting))
    return { status: 'progressing', summary: 'it is not bound', details }
  return bindsLate
    ? { status: 'healthy', summary: 'it will be bound when a Pod first uses it' }
    : { status: 'unknown', summary: 'it is not bound, and its StorageClass may not be read' }
}

function isUsed({ live: { metadata }, workloads }: Sighting): boolean {
  const volumes = workloads
    .filter((workload) => replicasOf(workload) > 0)
    .flatMap((workload) => listAt(podTemplateOf(workload), ['spec', 'volumes']))
  return (
    metadata.annotations?.['volume.kubernetes.io/selected-node'] !== undefined ||
    volumes.some((volume) => textAt(volume, ['persistentVolumeClaim', 'claimName']) === metadata.name)
  )
}
