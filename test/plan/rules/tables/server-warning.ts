import { configMap, deployment } from '../../../support/objects.ts'
import { upgrade, warning } from '../../../support/plain.ts'

const warned = { warnings: ['spec.template.spec.a: deprecated'] }
const [a, b] = [deployment('a'), deployment('b')]

export default [
  [
    'two objects get one warning',
    upgrade([], [a, b], { facts: { a: warned, b: warned } }),
    warning('a', 'also of Deployment n/b'),
  ],
  [
    "a Pod's repeats its workload's",
    upgrade([], [a], { facts: { a: warned }, admit: () => ({ warnings: ['spec.a: deprecated'] }) }),
    warning('a'),
  ],
  [
    'a policy warns of a Pod',
    upgrade([], [a], { admit: () => ({ warnings: ['no owner'] }) }),
    warning('a', 'no owner'),
  ],
  ['the object does not change', upgrade([configMap('c')], [configMap('c')], { facts: { c: warned } })],
]
