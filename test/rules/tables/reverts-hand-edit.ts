import { widget } from '../../support/objects.ts'
import { editedBy, error, upgrade, warning } from '../../support/plain.ts'

const sized = (size) => widget('example.com/v1', 'w', { size })
const live = [editedBy('kubectl-edit', sized(5), 'spec', 'size')]
const settings = { absorbsOwnUpdates: true }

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
  ['the chart changes the field itself', upgrade([sized(1)], [sized(2)], { live, settings })],
]
