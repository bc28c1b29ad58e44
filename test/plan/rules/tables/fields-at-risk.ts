import { error, upgrade, warning } from '../../../support/plain.ts'

const repairing = (outcome, ...atRisk) =>
  upgrade([], [], { set: { repairs: { objects: [{ name: 'c', target: 'helm', atRisk, outcome }] } } })

export default [
  ['no field is at risk', repairing('planned')],
  ['one is kept', repairing('planned', '.data.k'), warning('c', '.data.k')],
  ['--at-risk fail holds it back', repairing('blocked', '.data.k'), error('c', '.data.k')],
]
