import { fieldPath } from '../../../../src/objects/fields/field-path.ts'
import { claim, deployment } from '../../../support/objects.ts'
import { error, upgrade } from '../../../support/plain.ts'

const conflicts = [{ manager: 'kubectl-edit', paths: [fieldPath('spec', 'replicas')] }]
const conflicting = (object, more) =>
  upgrade([object], [object], { facts: { [object.metadata.name]: { conflicts, ...more } } })

export default [
  [
    'a conflict names the field and its owner',
    conflicting(deployment('d')),
    error('d', 'differs from the live object in .spec.replicas, which "kubectl-edit" owns', 'overwrite'),
  ],
  [
    'it says that the chart changes a field only if it does',
    upgrade([deployment('d', { replicas: 1 })], [deployment('d', { replicas: 2 })], {
      facts: { d: { conflicts } },
    }),
    error('d', 'The chart changes .spec.replicas', 'overwrite'),
  ],
  [
    'winning it would not help a claim that cannot shrink',
    conflicting(claim('data'), { refusal: { reason: 'immutable', message: '' } }),
  ],
]
