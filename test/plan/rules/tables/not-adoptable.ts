import { configMap } from '../../../support/objects.ts'
import { error, upgrade } from '../../../support/plain.ts'

const existing = (foreignOwner, settings) =>
  upgrade([], [configMap('c')], { live: [configMap('c')], settings, facts: { c: { foreignOwner } } })

export default [
  ['it exists outside Helm', existing({}), error('c', 'outside Helm', 'adopt')],
  [
    'another release has it',
    existing({ owner: { namespace: 'n', name: 'other' } }),
    error('c', "release n/other's", 'adopt'),
  ],
  ['the release takes ownership', existing({}, { takesOwnership: true })],
]
