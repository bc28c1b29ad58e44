import { expect, test } from 'vitest'
import { evidenceOfOlderCrd } from '../../src/objects/crd.ts'

const defining = (names, more = {}) => ({ versions: names.map((name) => ({ name, served: true, ...more })) })

test.each([
  [['v1'], ['v1', 'v2alpha1'], ['version v2alpha1']],
  [['v1alpha2'], ['v1alpha10', 'v1beta1'], ['version v1alpha10', 'version v1beta1']],
  [['v1beta1'], ['v1beta1', 'v1'], ['version v1']],
  [['v1'], ['v1alpha1', 'v1beta1', 'v1'], []],
  [['v10'], ['v9'], []],
  [['v1'], ['v1', 'latest'], []],
])('a copy with %j beside a live CRD with %j lacks %j', (copy, live, lacks) => {
  expect(evidenceOfOlderCrd(defining(copy), defining(live))).toEqual(lacks)
})

test('a copy that lacks a subresource is older, and one that adds it is not', () => {
  const [bare, withStatus] = [defining(['v1']), defining(['v1'], { subresources: { status: {} } })]
  expect(evidenceOfOlderCrd(bare, withStatus)).toEqual(['the status subresource of v1'])
  expect(evidenceOfOlderCrd(withStatus, bare)).toEqual([])
})
