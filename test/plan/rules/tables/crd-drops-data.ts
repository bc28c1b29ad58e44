import { widgetCrd } from '../../../support/objects.ts'
import { error, tally, upgrade, warning } from '../../../support/plain.ts'

const [old, next] = [['a', 'b'], ['a']].map((fields) => widgetCrd('example.com', { fields }))
const { name } = old.metadata
const using = (usage, set) =>
  upgrade([old], [next], { facts: { [name]: { usage: { lostProperties: ['.spec.b'], ...usage } } }, set })

export default [
  ['no object sets the field', using({ pruned: tally(0) })],
  [
    'an object sets it',
    using({ pruned: tally(1, '.spec.b') }),
    error(name, 'drops .spec.b, which is set in 1 Widget'),
  ],
  [
    'only a status loses something',
    using({ pruned: tally(0), prunedStatus: tally(1, '.status.b') }),
    warning(name, '.status.b'),
  ],
  ['the objects may not be listed', using({}), error(name, 'may not list')],
  [
    'there is no cluster to ask',
    using({}, { preview: 'offline' }),
    warning(name, 'any Widget that sets that'),
  ],
]
