import { upgrade, warning } from '../../support/plain.ts'

export default [
  [
    'a key has moved',
    upgrade([], [], { ignoredValues: [{ key: 'days', nearest: 'storage.days' }] }),
    warning('app', 'days (now perhaps storage.days)'),
  ],
  ['none has', upgrade([], [], { ignoredValues: [] })],
]
