import { claim } from '../../../support/objects.ts'
import { error, upgrade } from '../../../support/plain.ts'

const adopting = (was, isAtomic) =>
  upgrade(was, [claim('data')], { live: [claim('data')], settings: { isAtomic } })

export default [
  [
    'an atomic first install adopts an object',
    adopting(undefined, true),
    error('data', 'atomic first install'),
  ],
  ['an upgrade does', adopting([], true)],
  ['a plain install does', adopting(undefined, false)],
]
