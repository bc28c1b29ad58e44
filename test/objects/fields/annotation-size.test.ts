import { describe, expect, test } from 'vitest'
import {
  clientSideBytes,
  descriptionBytes,
  largestFields,
} from '../../../src/objects/fields/annotation-size.ts'
import { LAST_APPLIED } from '../../../src/objects/object.ts'

const thing = (fields: object = {}, annotations: Record<string, string> = {}) => ({
  apiVersion: 'v1',
  kind: 'Thing',
  metadata: { name: 't', annotations },
  ...fields,
})

describe('clientSideBytes', () => {
  test('counts the key, the copy and its newline', () => {
    const copy = '{"apiVersion":"v1","kind":"Thing","metadata":{"annotations":{},"name":"t"}}\n'
    expect(clientSideBytes(thing())).toBe(LAST_APPLIED.length + copy.length)
  })

  test.each([
    ['a/\u007F', 1],
    ['"\\\n\t\r\b\fé', 2],
    ['日', 3],
    ['😀', 4],
    ['<>&\u2028\u2029\u0001', 6],
  ])('each of %j takes %i bytes', (characters, bytes) => {
    for (const character of characters) {
      expect(clientSideBytes(thing({ a: character })) - clientSideBytes(thing({ a: '' }))).toBe(bytes)
    }
  })

  test('counts an annotation as itself and again in the copy, but not an old copy', () => {
    const growth = clientSideBytes(thing({}, { k: '<', [LAST_APPLIED]: 'old' })) - clientSideBytes(thing())
    expect(growth).toBe('k<'.length + '"k":"\\u003c"'.length)
  })
})

describe('largestFields', () => {
  test('goes down to where the bulk divides, and leaves out the crumbs', () => {
    const data = { crumb: 'x', 'b.json': 'x'.repeat(2000), a: 'x'.repeat(3000) }
    expect(largestFields(thing({ spec: [{ data }] }))).toEqual([
      { path: '.spec[0].data.a', bytes: 3002 },
      { path: '.spec[0].data["b.json"]', bytes: 2002 },
    ])
  })

  test('does not blame an old copy, which the apply replaces', () => {
    const manifest = thing({ data: 'x'.repeat(1000) }, { [LAST_APPLIED]: 'x'.repeat(9000) })
    expect(largestFields(manifest)).toEqual([{ path: '.data', bytes: 1002 }])
  })
})

test('descriptionBytes is what deleting the prose saves, and spares a property named description', () => {
  const bare = { type: 'object', properties: { description: { type: 'string' } } }
  const full = {
    ...bare,
    description: 'a <b>',
    properties: { description: { type: 'string', description: 'é' } },
  }
  expect(descriptionBytes(full)).toBe(clientSideBytes(thing(full)) - clientSideBytes(thing(bare)))
})
