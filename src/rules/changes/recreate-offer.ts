import type { Change } from '../../changes/change.ts'
import { isBuiltIn } from '../../changes/patch-schemas.ts'
import { kindKeyOf } from '../../objects/object.ts'
import { textAt } from '../../objects/value-at.ts'
import type { Offer } from '../finding.ts'
import { listOf } from '../wording.ts'

const HOLDS_DATA = [
  'apiextensions.k8s.io/CustomResourceDefinition',
  '/PersistentVolumeClaim',
  '/PersistentVolume',
  '/Namespace',
]

/** Undefined for the kinds whose data would go with them. */
export function recreateOffer(change: Change, why: string): Offer | undefined {
  return HOLDS_DATA.includes(kindKeyOf(change.id))
    ? undefined
    : { do: 'recreate', why, caution: cautionFor(change) }
}

function cautionFor({ id, before }: Change): string | undefined {
  if (!isBuiltIn(id.group)) return 'Its operator may tear down what it stands for.'
  if (id.kind === 'Service' && textAt(before, ['spec', 'type']) === 'LoadBalancer')
    return 'The load balancer may get another address.'
  const finalizers = before?.metadata.finalizers ?? []
  return finalizers.length > 0 ? `Deleting it runs the finalizers ${listOf(finalizers)}.` : undefined
}
