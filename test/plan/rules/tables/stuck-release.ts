import { error, history, upgrade } from '../../../support/plain.ts'

export default [
  ['a failed release can be upgraded', upgrade([], [], { history: history('failed') })],
  [
    'a pending one cannot',
    upgrade([], [], { history: history('pending-upgrade') }),
    error('app', 'has been pending-upgrade'),
  ],
  [
    'nor one that is being uninstalled',
    upgrade([], [], { history: history('uninstalling') }),
    error('app', 'no revision'),
  ],
  [
    'an uninstall works from any state',
    upgrade([], [], { history: history('pending-upgrade'), action: 'uninstall' }),
  ],
]
