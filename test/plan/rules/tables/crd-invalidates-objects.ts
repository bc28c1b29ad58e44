import { widgetCrd } from '../../../support/objects.ts'
import { tally, upgrade, warning } from '../../../support/plain.ts'

const [old, next] = [['a'], ['a', 'b']].map((fields) => widgetCrd('example.com', { fields }))
const { name } = old.metadata
const using = (usage) =>
  upgrade([old], [next], { facts: { [name]: { usage: { lostProperties: [], ...usage } } } })

export default [
  ['all objects fit', using({ invalid: tally(0) })],
  ['one does not', using({ invalid: tally(1, '.spec.b is required') }), warning(name, '.spec.b is required')],
  ['they may not be listed', using({}), warning(name, 'could not look')],
]
