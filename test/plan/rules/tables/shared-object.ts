import { configMap } from '../../../support/objects.ts'
import { error, warning } from '../../../support/plain.ts'

const both = (first, second, more) => ({
  releases: { a: { was: [first], is: [first] }, b: { is: [second], ...more } },
})
const [narrow, wide] = [configMap('c', { a: '1' }), configMap('c', { a: '1', b: '2' })]
const besideSkipped = (is) => ({
  releases: { a: { was: [wide], is: [wide], skipped: {} }, b: { was: [wide], is } },
})

export default [
  ['each has its own', both(narrow, configMap('other'))],
  ['Helm will refuse the second', both(narrow, narrow), error('c', 'refuse it to n/b')],
  ['both have it on record', both(narrow, wide, { was: [wide] }), warning('c', 'the last one wins')],
  ['the second prunes a field', both(wide, narrow, { was: [narrow] }), error('c', 'removes .data.b')],
  ['it is taken from a skipped release', besideSkipped([wide]), warning('c', 'release n/b updates it')],
  ['it is deleted under a skipped release', besideSkipped([]), error('c', 'n/a renders it and is skipped')],
  ['it loses a field of a skipped release', besideSkipped([narrow]), error('c', 'release n/b updates it')],
  [
    'two files hold one release',
    { releases: { a: { is: [narrow] }, again: { name: 'a', is: [narrow] } } },
    warning('a', 'deploys it 2 times'),
  ],
]
