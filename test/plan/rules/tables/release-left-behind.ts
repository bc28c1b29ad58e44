import { upgrade, warning } from '../../../support/plain.ts'

const leaving = (release) =>
  upgrade([], [], { set: { leftBehind: [{ namespace: 'old', name: 'db', ...release }] } })

export default [
  ['a release has left', leaving({}), warning('db', 'no longer in the helmfile')],
  [
    'it has another namespace',
    leaving({ movedTo: { namespace: 'n', name: 'db' } }),
    warning('db', 'a second, empty one as n/db'),
  ],
  ['none has', upgrade([], [])],
]
