import { helmOwnerMetadata, withMetadata } from '../../../../src/objects/helm-metadata.ts'
import { configMap, widget } from '../../../support/objects.ts'
import { editedBy, error, history, upgrade, warning } from '../../../support/plain.ts'

const sized = (size) => widget('example.com/v1', 'w', { size })
const live = [editedBy('kubectl-edit', sized(5), 'spec', 'size')]
const settings = { takesOverOwnUpdates: true }
const markedFor = (name) => ({
  live: [withMetadata(sized(5), helmOwnerMetadata({ name, namespace: 'n' }))],
  history: history('deployed'),
})

const text = (k) => configMap('c', { k })
const typedBy = (manager, settings = {}) => ({
  live: [editedBy(manager, text('typed'), 'data', 'k')],
  settings: { serverSide: false, takesOverOwnUpdates: true, ...settings },
})

export default [
  [
    "Helm 3 would take back a person's key",
    upgrade([text('1')], [text('1')], typedBy('kubectl-edit')),
    error('c', 'has not changed .data.k', 'overwrite'),
  ],
  [
    'or overwrite it with a new value',
    upgrade([text('1')], [text('2')], typedBy('headlamp')),
    error('c', 'overwrites what "headlamp" has put in k', 'overwrite'),
  ],
  [
    'it may be a controller that has set the key',
    upgrade([text('1')], [text('2')], typedBy('operator')),
    warning('c', '"operator"', 'overwrite'),
  ],
  [
    'the release adopts the object',
    upgrade([], [text('2')], typedBy('kubectl-create')),
    warning('c', '"kubectl-create"', 'overwrite'),
  ],
  ['the chart now has the typed value', upgrade([text('1')], [text('typed')], typedBy('kubectl-edit'))],
  [
    'plain helmfile would keep the edit',
    upgrade([sized(1)], [sized(1)], { live, settings }),
    error('w', '.spec.size (from 5 to 1)', 'overwrite'),
  ],
  [
    'somebody has asked that the chart wins',
    upgrade([sized(1)], [sized(1)], { live, settings: { forcesConflicts: true } }),
    warning('w', '"kubectl-edit" has', 'overwrite'),
  ],
  [
    'somebody has changed it, and holds no field',
    upgrade([sized(1)], [sized(1)], markedFor('app')),
    warning('w', '.spec.size', 'overwrite'),
  ],
  ['another release has had it since', upgrade([sized(1)], [sized(1)], markedFor('other'))],
  ['the chart changes the field itself', upgrade([sized(1)], [sized(2)], { live, settings })],
]
