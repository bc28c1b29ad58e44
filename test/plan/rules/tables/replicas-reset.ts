import { deployment } from '../../../support/objects.ts'
import { upgrade, warning } from '../../../support/plain.ts'

const six = deployment('web', { replicas: 6 })

export default [
  ['the field is dropped', upgrade([six], [deployment('web')]), warning('web', 'from 6 to 1')],
  ['the chart asks for one', upgrade([six], [deployment('web', { replicas: 1 })])],
  ['an autoscaler owns the field', upgrade([six], [deployment('web')], { facts: { web: { after: six } } })],
]
