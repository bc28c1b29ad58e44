import { fieldPath } from '../../../../src/objects/fields/field-path.ts'
import { statefulSet } from '../../../support/objects.ts'
import { upgrade, warning } from '../../../support/plain.ts'

const refusal = {
  reason: 'immutable',
  message: 'Forbidden: updates',
  fields: [{ path: fieldPath('spec', 'serviceName') }],
}
const refused = (reinstallsIfForbidden) =>
  upgrade([statefulSet('s')], [statefulSet('s')], {
    settings: { reinstallsIfForbidden },
    facts: { s: { refusal } },
  })

export default [
  ['helmfile reinstalls', refused(true), warning('s', '.spec.serviceName', 'recreate')],
  ['it only fails', refused(false)],
]
