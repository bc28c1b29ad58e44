import { error, upgrade, warning } from '../../../support/plain.ts'

const sized = (bytes) => upgrade([], [], { recordSize: { bytes, largest: [{ part: 'files/a', bytes: 9 }] } })

export default [
  ['it fits', sized(1_000_000)],
  ['it may not', sized(1024 ** 2), warning('app', 'files/a')],
  ['it does not', sized(1024 ** 2 + 1), error('app', '1,048,577 bytes')],
]
