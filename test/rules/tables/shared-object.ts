import { configMap } from '../../support/objects.ts'
import { error, warning } from '../../support/plain.ts'

const both = (first, second, more) => ({
  releases: { a: { was: [first], is: [first] }, b: { is: [second], ...more } },
})
const [narrow, wide] = [configMap('c', { a: '1' }), configMap('c', { a: '1', b: '2' })]

export default [
  ['each has its own', both(narrow, configMap('other'))],
  ['Helm will refuse the second', both(narrow, narrow), error('c', 'refuse it to n/b')],
  ['both have it on record', both(narrow, wide, { was: [wide] }), warning('c', 'the last one wins')],
  ['the second prunes a field', both(wide, narrow, { was: [narrow] }), error('c', 'removes .data.b')],
  [
    'two files hold one release',
    { releases: { a: { is: [narrow] }, again: { name: 'a', is: [narrow] } } },
    warning('a', 'deploys it 2 times'),
  ],
]
