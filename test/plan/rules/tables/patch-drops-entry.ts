import { deployment, service, withPod } from '../../../support/objects.ts'
import { error, upgrade } from '../../../support/plain.ts'

const withEnv = (...names) =>
  withPod(deployment('web'), {}, { env: names.map((name) => ({ name, value: 'x' })) })
const dns = (...protocols) => service('dns', { ports: protocols.map((protocol) => ({ port: 53, protocol })) })
const settings = { serverSide: false }
const leaving = (after) => ({
  settings,
  facts: { [after.metadata.name]: { after, prediction: { basis: 'exact' } } },
})
const offline = { settings, set: { preview: 'offline' } }

export default [
  [
    'one of two equal variables is dropped',
    upgrade([withEnv('A', 'B', 'B')], [withEnv('A', 'B')], leaving(withEnv('A'))),
    error('web', 'name="B" in .spec.template.spec.containers[app].env'),
  ],
  ['with no cluster to try it', upgrade([withEnv('B', 'B')], [withEnv('B')], offline), error('web')],
  ['under server-side apply', upgrade([withEnv('B', 'B')], [withEnv('B')])],
  ['both are', upgrade([withEnv('A', 'B', 'B')], [withEnv('A')], offline)],
  ['a variable is repeated', upgrade([withEnv('B')], [withEnv('B', 'B')], leaving(withEnv('B')))],
  [
    'a port gets a second protocol',
    upgrade([dns('TCP')], [dns('TCP', 'UDP')], leaving(dns('TCP'))),
    error('dns', 'protocol="UDP"'),
  ],
  ['which the live object has', upgrade([dns('TCP')], [dns('TCP', 'UDP')], leaving(dns('TCP', 'UDP')))],
]
