import { upgrade, warning } from '../../../support/plain.ts'

const going = (from, to, other = {}) =>
  upgrade([], [], {
    previousChart: { name: 'app', version: from, home: 'a' },
    chart: { name: 'app', version: to, ...other },
  })

export default [
  ['a lower version', going('2.0.0', '1.10.0'), warning('app', 'from 2.0.0 back to 1.10.0')],
  ['a higher one', going('1.9.0', '1.10.0')],
  ['another chart', going('2.0.0', '1.0.0', { name: 'fork' })],
  ["another vendor's", going('2.0.0', '1.0.0', { home: 'b' })],
]
