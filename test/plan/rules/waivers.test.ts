import fc from 'fast-check'
import { expect, test } from 'vitest'
import { keyOf } from '../../../src/objects/object.ts'
import { acceptFlag } from '../../../src/plan/model/finding.ts'
import { parseAcceptance, withWaivers } from '../../../src/plan/rules/waivers.ts'

const rule = 'deletes-data'
const object = fc
  .tuple(
    fc.constantFrom(
      ['', 'Service'],
      ['serving.knative.dev', 'Service'],
      ['', 'Namespace'],
      ['apiextensions.k8s.io', 'CustomResourceDefinition'],
    ),
    fc.constantFrom('', 'prod', 'staging'),
    fc.constantFrom('data', 'prod', 'system:data'),
  )
  .map(([[group, kind], namespace, name]) => ({ group, kind, namespace, name }))
const accepted = (text, objects) =>
  withWaivers(
    objects.map((object) => ({ rule, severity: 'error', isAcceptable: true, object })),
    parseAcceptance(text),
    undefined,
  )
    .filter(({ cover }) => cover)
    .map((finding) => finding.object)

test('a printed --accept names its object and no other', () => {
  fc.assert(
    fc.property(fc.uniqueArray(object, { selector: keyOf, minLength: 1, size: 'large' }), (objects) => {
      expect(accepted(acceptFlag(rule, objects[0]).replace('--accept ', ''), objects)).toEqual([objects[0]])
    }),
  )
})

test('the shorter spellings name what they always did', () => {
  fc.assert(
    fc.property(fc.array(object, { size: 'large' }), (objects) => {
      const named = objects.filter(({ name }) => name === 'data')
      expect(accepted(rule, objects)).toEqual(objects)
      expect(accepted(`${rule}=data`, objects)).toEqual(named)
      expect(accepted(`${rule}=prod/data`, objects)).toEqual(
        named.filter(({ namespace }) => namespace === 'prod'),
      )
    }),
  )
})
