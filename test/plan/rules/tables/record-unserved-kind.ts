import { widget, widgetCrd } from '../../../support/objects.ts'
import { error, upgrade, warning } from '../../../support/plain.ts'

const crd = (...versions) => widgetCrd('example.com', { versions })
const moving = (...versions) =>
  upgrade([widget('example.com/v1', 'w')], [widget('example.com/v2', 'w')], { crds: [crd(...versions)] })

export default [
  ['the old version stays served', moving('v2', 'v1')],
  ['the new CRD drops it', moving('v2'), error('app', 'Widget in example.com/v1', 'repair-record')],
  [
    'the new CRD drops what a skipped release renders',
    {
      releases: {
        operator: { was: [crd('v1', 'v2')], is: [crd('v2')] },
        app: { was: [widget('example.com/v1', 'w')], is: [widget('example.com/v1', 'w')], skipped: {} },
      },
    },
    warning('app', 'It is skipped and renders Widget in example.com/v1'),
  ],
]
