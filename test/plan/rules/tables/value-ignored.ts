import { upgrade, warning } from '../../../support/plain.ts'

export default [
  [
    'a key has moved',
    upgrade([], [], { ignoredValues: [{ key: 'days', nearest: 'storage.days', isConfirmed: true }] }),
    warning('app', 'days (now perhaps storage.days)'),
  ],
  [
    'no render has shown it',
    upgrade([], [], { ignoredValues: [{ key: 'days' }] }),
    warning('app', 'seems to ignore'),
  ],
  ['none has', upgrade([], [], { ignoredValues: [] })],
]
