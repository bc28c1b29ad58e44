import { configMap } from '../../../support/objects.ts'
import { upgrade, warning } from '../../../support/plain.ts'

export default [
  ['the server has judged it', upgrade([], [configMap('c')])],
  [
    'it could not',
    upgrade([], [configMap('c')], { facts: { c: { prediction: { basis: 'unjudged', reason: 'why' } } } }),
    warning('c', 'cannot judge it yet: why'),
  ],
  ['a release has no render', upgrade([], [], { renderFailure: 'why' }), warning('app', 'unknown')],
]
