import { marksOf, withMetadata } from '../../../src/objects/helm-marks.ts'
import { widget } from '../../support/objects.ts'
import { editedBy, error, history, upgrade, warning } from '../../support/plain.ts'

const sized = (size) => widget('example.com/v1', 'w', { size })
const live = [editedBy('kubectl-edit', sized(5), 'spec', 'size')]
const settings = { absorbsOwnUpdates: true }
const markedFor = (name) => ({
  live: [withMetadata(sized(5), marksOf({ name, namespace: 'n' }))],
  history: history('deployed'),
})

export default [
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
