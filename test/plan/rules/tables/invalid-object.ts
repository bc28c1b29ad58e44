import { fieldPath } from '../../../../src/objects/fields/field-path.ts'
import { claim, configMap, deployment, secret, statefulSet } from '../../../support/objects.ts'
import { error, upgrade } from '../../../support/plain.ts'

const refused = (object, refusal, settings) =>
  upgrade([object], [object], {
    settings,
    facts: { [object.metadata.name]: { refusal: { message: 'no', ...refusal } } },
  })
const immutable = (path, more) => ({
  reason: 'immutable',
  atFault: [path.join('.')],
  fields: [{ path: fieldPath(...path), before: 'a', after: 'b' }],
  ...more,
})

export default [
  ['an accepted object is fine', upgrade([], [configMap('c')])],
  ['an invalid one is not', refused(configMap('c'), { reason: 'invalid' }), error('c', 'rejects it: no')],
  ['nor is an unserved kind', refused(configMap('c'), { reason: 'unserved' }), error('c', 'no')],
  [
    'an immutable field can be recreated',
    refused(deployment('d'), immutable(['spec', 'selector'])),
    error('d', '.spec.selector (from "a" to "b")', 'recreate'),
  ],
  [
    'but not in a claim',
    refused(claim('data'), immutable(['spec', 'volumeMode'])),
    error('data', 'immutable'),
  ],
  [
    "a Secret's value is not shown",
    refused(secret('s', {}), immutable(['data', 'k'])),
    error('s', ' .data.k, which', 'recreate'),
  ],
  [
    'a field that somebody holds is named',
    refused(deployment('d'), {
      reason: 'leftover',
      atFault: [],
      holders: [{ manager: 'm', paths: ['.spec.x'] }],
    }),
    error('d', '.spec.x, which "m" holds'),
  ],
  [
    'a reinstall takes its place',
    refused(statefulSet('s'), immutable(['spec'], { message: 'Forbidden: updates' }), {
      reinstallsIfForbidden: true,
    }),
  ],
]
