import { namespacedName } from '../../../objects/object.ts'
import { causesReinstall } from '../../diff/deletions.ts'
import { type ChangeRule, eachChange } from '../rule.ts'
import { listOfPaths, remedyFix } from '../wording.ts'
import { recreateOffer } from './support/offers.ts'

export const releaseReinstalled: ChangeRule = {
  id: 'release-reinstalled',
  check: eachChange((change) => {
    const { desired, refusal } = change
    if (!desired || !causesReinstall(change)) return undefined
    const fields =
      refusal?.reason === 'immutable'
        ? listOfPaths(
            refusal.fields.map(({ path }) => path),
            3,
          )
        : ''
    const offer = recreateOffer(change, 'Otherwise helmfile reinstalls the whole release.')
    return {
      severity: 'warning',
      message: `The API server forbids the change to ${fields || 'it'}, so release ${namespacedName(desired.unit)} will be reinstalled (updateStrategy: reinstallIfForbidden): all its objects are deleted and created again`,
      fix: remedyFix('No action is needed if that is meant. Or have only this object recreated.', 'recreate'),
      offers: offer && [offer],
    }
  }),
}
