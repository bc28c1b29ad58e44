import { service } from '../../../support/objects.ts'
import { upgrade, warning } from '../../../support/plain.ts'

const headless = service('s', { clusterIP: 'None' })

export default [
  [
    'a Service stays headless',
    upgrade([headless], [service('s')], { facts: { s: { after: headless } } }),
    warning('s', 'stays headless', 'recreate'),
  ],
  ['the chart still says so', upgrade([headless], [headless])],
]
