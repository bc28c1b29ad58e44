import { claim, configMap, hook, job } from '../../../support/objects.ts'
import { error, upgrade } from '../../../support/plain.ts'

const left = (object, leftover) =>
  upgrade([], [hook(object, 'pre-upgrade', 'hook-failed')], {
    live: [object],
    facts: { [object.metadata.name]: { leftover } },
  })

export default [
  ['Helm can apply over it', left(configMap('c'), undefined)],
  [
    'the hook will fail',
    left(job('j'), { failure: 'it already exists' }),
    error('j', 'will fail: it already exists', 'recreate'),
  ],
  ['it will count as done', left(job('j'), {}), error('j', 'without running it', 'recreate')],
  [
    'a claim is not to be recreated',
    left(claim('data'), { failure: 'it already exists' }),
    error('data', 'will fail'),
  ],
]
