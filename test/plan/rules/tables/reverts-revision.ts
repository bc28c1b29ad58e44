import { configMap, deployment, withImage, withPod } from '../../../support/objects.ts'
import { upgrade, warning } from '../../../support/plain.ts'

const [first, mended, later] = ['app:1', 'app:mended', 'app:2'].map((it) => withImage(deployment('web'), it))
const after = (...earlier) => ({ outsideRevision: { number: 4, earlier: [earlier] } })

export default [
  [
    'a field goes back',
    upgrade([mended], [first], after(first)),
    warning(
      'app',
      'revision 4 with plain Helm or helmfile, and the sync takes back what that did to Deployment web (.spec.template.spec.containers[name="app"].image)',
    ),
  ],
  [
    'while another moves on',
    upgrade([mended], [withPod(first, { hostname: 'web' })], after(first)),
    warning('app', 'image)'),
  ],
  ['it moves on itself', upgrade([mended], [later], after(first))],
  ['it stays', upgrade([mended], [mended, configMap('new')], after(first))],
  [
    'an object that it added is dropped',
    upgrade([first, configMap('extra')], [later], after(first)),
    warning('app', 'ConfigMap extra'),
  ],
  ['one that it dropped comes back', upgrade([], [first], after(first)), warning('app', 'Deployment web')],
  ["the revision is shipstep's", upgrade([mended], [first])],
]
