import { isService } from '../../../objects/kinds.ts'
import type { Manifest } from '../../../objects/object.ts'
import { textAt } from '../../../objects/value-at.ts'
import { type ChangeRule, eachChange } from '../rule.ts'
import { remedyFix } from '../wording.ts'
import { recreateOffer } from './support/offers.ts'

const ADVICE = 'It gets an address only if it is recreated.'

/** The API server keeps a Service's address when a manifest stops naming one, and `None` counts as an address. */
export const noEffect: ChangeRule = {
  id: 'no-effect',
  check: eachChange((change) => {
    const { id, previous, desired, after, action, refusal } = change
    const addressIn = (service: Manifest | undefined): string | undefined =>
      textAt(service, ['spec', 'clusterIP'])
    const isIgnored =
      addressIn(previous) === 'None' && !addressIn(desired?.manifest) && addressIn(change.before) === 'None'
    if (!isService(id) || !desired || !after || refusal || action === 'recreate' || !isIgnored)
      return undefined
    if (textAt(desired.manifest, ['spec', 'type']) === 'ExternalName') return undefined
    const offer = recreateOffer(change, 'Only a new Service can stop being headless.')
    return {
      severity: 'warning',
      message: 'The chart drops .spec.clusterIP: None, which has no effect: the Service stays headless',
      fix: offer ? remedyFix(ADVICE, 'recreate') : ADVICE,
      offers: offer && [offer],
    }
  }),
}
