import { widgetCrd } from '../../../support/objects.ts'
import { error, tally, upgrade, warning } from '../../../support/plain.ts'

const crd = (...versions) => widgetCrd('example.com', { versions })
const { name } = crd('v1').metadata
const stored = { refusal: { reason: 'stored-version', message: 'v1' } }

export default [
  ['a newer copy in crds/ is fine', upgrade([], [], { crds: [crd('v1', 'v2')], live: [crd('v1')] })],
  [
    'an older one is not',
    upgrade([], [], { crds: [crd('v1')], live: [crd('v1', 'v2')] }),
    error(name, 'lacks version v2', 'overwrite'),
  ],
  [
    'two charts ship different copies',
    { releases: { a: { crds: [crd('v1')] }, b: { crds: [crd('v2')] } } },
    error(name, 'n/a and n/b ship different copies'),
  ],
  [
    'a stored version is dropped',
    upgrade([crd('v1')], [crd('v2')], { facts: { [name]: stored } }),
    error(name, 'may still be stored', 'migrate-storage'),
  ],
  [
    'managedFields name a dropped version',
    upgrade([crd('v2', 'v1')], [crd('v2')], {
      facts: { [name]: { usage: { ownedInDropped: tally(1, 'example.com/v1') } } },
    }),
    warning(name, 'still name', 'migrate-storage'),
  ],
]
