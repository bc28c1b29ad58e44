import fc from 'fast-check'
import { expect, test } from 'vitest'
import { idOf } from '../../../src/objects/object.ts'
import { irreplaceableKeys, losesItsLookup, wordsIn } from '../../../src/plan/diff/data-values.ts'
import { changeBetween, newChange } from '../../../src/plan/model/change.ts'
import { configMap, secret } from '../../support/objects.ts'

const SOURCE = 'level: {{ .Values.level }} verbose ZGVyaXZlZA=='
function keysOf(live, after, recorded = live) {
  const change = { ...newChange(idOf(live), 'v1', live), ...changeBetween(live, after) }
  return irreplaceableKeys(change, { recorded: [recorded], sourceWords: new Set(wordsIn(SOURCE)) })
}

test.each([
  ['what a template makes of the values', 'level: verbose', 'level: quiet', []],
  ['a value that was given in base64', 'derived', 'other', []],
  ['a random word in a file', 'level: verbose\nkey: Zq81xLp0', 'level: verbose\nkey: m2Vb7cRt', ['k']],
  ['one that the new file still has', 'level: verbose\nkey: Zq81xLp0', 'level: quiet\nkey: Zq81xLp0', []],
  ['bytes that are no text', '\u0001\u00ff', 'other', ['k']],
  ['an empty value', '', 'other', []],
])('whether a value that Helm has written is generated: %s', (_, old, next, generated) => {
  for (const make of [secret, configMap])
    expect(keysOf(make('o', { k: old }), make('o', { k: next }))).toEqual({ edited: [], generated })
})

test('a value that no record has is copied whenever it goes, and never while it stays', () => {
  const data = fc.dictionary(fc.constantFrom('a', 'b'), fc.constantFrom('level', 'verbose'))
  fc.assert(
    fc.property(fc.constantFrom(secret, configMap), data, data, data, (make, recorded, live, after) => {
      const expected = Object.keys(live).filter(
        (key) => live[key] !== recorded[key] && live[key] !== after[key],
      )
      expect(keysOf(make('o', live), make('o', after), make('o', recorded))).toEqual({
        edited: expected,
        generated: [],
      })
    }),
  )
})

test.each([
  ['/api/v1/namespaces/shop/secrets/key', true],
  ['/api/v1/namespaces/shop/secrets?limit=500', true],
  ['/api/v1/secrets', true],
  ['/api/v1/namespaces/shop/secrets/other', false],
  ['/api/v1/namespaces/blog/secrets/key', false],
  ['/api/v1/namespaces/shop/configmaps/key', false],
])('a deleted Secret shop/key is lost to a lookup of %s: %s', (url, isLost) => {
  const id = { group: '', kind: 'Secret', namespace: 'shop', name: 'key' }
  const change = { id, removal: { isKept: false }, desired: { unit: { lookups: [url] } } }
  expect(losesItsLookup(change)).toBe(isLost)
})
