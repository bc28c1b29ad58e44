import { onNodePort } from '../../../support/objects.ts'
import { command, error, upgrade, warning } from '../../../support/plain.ts'

const [a, b] = [onNodePort('a', 30001), onNodePort('b', 30001)]
const refused = { facts: { b: { refusal: { reason: 'port-taken', message: 'already allocated' } } } }

export default [
  [
    'two Services ask for it',
    upgrade([], [a, b]),
    error('b', 'It and Service n/a both want node port 30001'),
  ],
  ['a Service of no release has it', upgrade([], [b], { live: [a], ...refused }), error('b', 'Service n/a')],
  [
    'one that this user cannot see',
    upgrade([], [b], { hidden: ['Service'], ...refused }),
    error('b', 'cannot see'),
  ],
  ['a Service is renamed', upgrade([a], [b], refused), error('b', 'Service n/a lets go of only later')],
  ['an earlier one gives it up', upgrade([a], [onNodePort('a', 30002), b], refused)],
  ['an earlier release does', { releases: { old: { was: [a] }, app: { is: [b] } }, ...refused }],
  ['it keeps its own', upgrade([a], [a])],
  [
    'a hook deletes the holder',
    upgrade([a], [b], { ...refused, settings: command('kubectl', 'delete', 'svc', 'a') }),
    warning('b'),
  ],
]
