import { fieldPath } from '../../../../src/objects/fields/field-path.ts'
import { secret } from '../../../support/objects.ts'
import { upgrade, warning } from '../../../support/plain.ts'

const data = (value) => ({ ...secret('s'), data: { token: btoa(value), 'token.url': btoa(value) } })
const changing = (...volatile) => upgrade([data('a')], [data('b')], { facts: { s: { volatile } } })

export default [
  ['a value is random', changing(fieldPath('data', 'token')), warning('s', 'gives token a new random value')],
  [
    'only the salt of a hash is',
    upgrade(...['a', 'b'].map((salt) => [data(`robot:$2a$10$${salt.repeat(53)}`)]), {
      facts: { s: { volatile: [fieldPath('data')] } },
    }),
  ],
  ['the chart has new values', changing()],
]
