import { claim, deployment, onClaim, withImage, withPod } from '../../../support/objects.ts'
import { upgrade, warning } from '../../../support/plain.ts'

const web = (spec = {}) => onClaim(deployment('web', spec), 'data')
const rolled = (workload, data = claim('data')) =>
  upgrade([workload, data], [withImage(workload, 'app:2'), data])
const pinned = withPod(web(), { nodeSelector: { 'kubernetes.io/hostname': 'a' } })
const inMode = (mode) => ({ ...claim('data'), spec: { accessModes: [mode] } })

export default [
  ['the default strategy', rolled(web()), warning('web', 'ReadWriteOnce claim data')],
  ['nothing restarts', upgrade([web(), claim('data')], [web(), claim('data')])],
  ['Recreate', rolled(web({ strategy: { type: 'Recreate' } }))],
  ['the old Pod may go', rolled(web({ strategy: { rollingUpdate: { maxUnavailable: 1 } } }))],
  ['a claim for many nodes', rolled(web(), inMode('ReadWriteMany'))],
  ['it stays on its node', rolled(pinned)],
  [
    'but the claim is for one Pod',
    rolled(pinned, inMode('ReadWriteOncePod')),
    warning('web', 'ReadWriteOncePod'),
  ],
]
