import { upgrade, warning } from '../../../support/plain.ts'

const outsideRevision = { number: 4, earlier: [] }

export default [
  [
    "a value of somebody else's revision is dropped",
    upgrade([], [], { outsideRevision, droppedValues: ['db.host'] }),
    warning('app', 'revision 4, which shipstep did not make, stores db.host'),
  ],
  ["one of shipstep's own", upgrade([], [], { droppedValues: ['db.host'] })],
  ['none is', upgrade([], [], { outsideRevision, droppedValues: [] })],
]
