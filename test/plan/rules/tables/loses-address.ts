import { service } from '../../../support/objects.ts'
import { error, upgrade, warning } from '../../../support/plain.ts'

const gate = service('gate', { type: 'LoadBalancer' })
const live = [{ ...gate, status: { loadBalancer: { ingress: [{ ip: '192.0.2.1' }] } } }]
const uninstalled = { live, action: 'uninstall', settings: { isUninstallAskedFor: true } }

export default [
  [
    'it is renamed',
    upgrade([gate], [service('door', gate.spec)], { live }),
    error('gate', '192.0.2.1', 'keep'),
  ],
  [
    'it stops being a load balancer',
    upgrade([gate], [service('gate')], { live }),
    error('gate', 'becomes ClusterIP'),
  ],
  ['it is uninstalled', upgrade([gate], [], uninstalled), warning('gate', '192.0.2.1', 'keep')],
  ['it has no address', upgrade([gate], [])],
  ['it gains a port', upgrade([gate], [service('gate', { ...gate.spec, ports: [{ port: 443 }] })], { live })],
]
