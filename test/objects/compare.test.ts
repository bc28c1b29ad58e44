import fc from 'fast-check'
import { expect, test } from 'vitest'
import { amendManifest, withoutAmendments } from '../../src/clients/helm/record-edits.ts'
import { parseExactly, stringifyExactly } from '../../src/commands/sandbox/exact-json.ts'
import { compare } from '../../src/objects/compare.ts'
import { formatPath } from '../../src/objects/fields/field-path.ts'
import { applyMergePatch, mergeManifests, twoWayPatch } from '../../src/objects/merge.ts'
import { pruneAndDefault, prunedFields, violations } from '../../src/objects/schema.ts'
import { widget } from '../support/objects.ts'
import { canonical, withFields } from '../support/states.ts'

const scalars = fc.dictionary(fc.constantFrom('x', 'y'), fc.nat(2), { noNullPrototype: true })
const items = fc.uniqueArray(fc.record({ name: fc.constantFrom('a', 'b', 'c'), settings: scalars }), {
  selector: ({ name }) => name,
})
const widgets = fc
  .record(
    { items, nested: fc.record({ scalars }), list: fc.array(fc.nat(2), { minLength: 1 }) },
    { requiredKeys: [] },
  )
  .map((spec) => JSON.parse(JSON.stringify(widget('example.com/v1', 'w', spec))))

test('the differences of two objects lead from the one to the other', () => {
  fc.assert(
    fc.property(widgets, widgets, (before, after) => {
      const fields = compare(before, after).map((field) => ({
        ...field,
        path: formatPath(field.path),
        after: field.after ?? null,
      }))
      expect(canonical(withFields(before, fields))).toEqual(canonical(after))
      expect(compare(after, structuredClone(after))).toEqual([])
    }),
  )
})

test('a merge and a two-way patch both give the new manifest, and keep what no manifest had', () => {
  fc.assert(
    fc.property(widgets, widgets, (previous, next) => {
      const withOwn = (object) => ({ ...object, spec: { ...object.spec, own: 1 } })
      expect(canonical(mergeManifests(withOwn(previous), previous, next))).toEqual(canonical(withOwn(next)))
      expect(applyMergePatch(withOwn(previous), twoWayPatch(previous, next))).toEqual(withOwn(next))
    }),
  )
})

test('an amended record goes back to its very text', () => {
  fc.assert(
    fc.property(
      fc.array(widgets, { maxLength: 3 }),
      fc.array(widgets, { maxLength: 2 }),
      (objects, added) => {
        const text = objects.map((object) => `---\n# Source: a.yaml\n${JSON.stringify(object)}\n`).join('')
        const amend = (manifest) =>
          amendManifest(manifest, (object) => ({ ...object, spec: { edited: true } }), added)
        expect(withoutAmendments(amend(amend(text)))).toBe(text)
      },
    ),
  )
})

test('large integers survive JSON, and the same digits in a string stay a string', () => {
  fc.assert(
    fc.property(fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n }), fc.string(), (large, text) => {
      const json = `{"a":[${large},${JSON.stringify(`${text}:${large},`)}],"b":${large}}`
      expect(stringifyExactly(parseExactly(json))).toBe(json)
    }),
  )
})

test('a schema prunes, defaults and rejects, and a dropped default is no loss', () => {
  const schema = (properties, more = {}) => ({
    type: 'object',
    properties: { spec: { type: 'object', properties, ...more } },
  })
  const old = schema({
    set: { type: 'integer' },
    filled: { default: 1 },
    list: { items: { properties: { a: {} } } },
    size: { type: 'integer' },
  })
  const next = schema(
    { list: { items: { properties: {} } }, size: { type: 'integer', maximum: 5 }, mode: { default: 'x' } },
    { required: ['mode', 'name'] },
  )
  const object = widget('example.com/v1', 'w', { set: 1, filled: 1, list: [{ a: 1 }], size: 9 })
  expect(prunedFields(object, old, next)).toEqual(['.spec.set', '.spec.list[].a'])
  expect(pruneAndDefault(object, next)).toEqual({ ...object, spec: { list: [{}], size: 9, mode: 'x' } })
  expect(violations(object, next)).toEqual(['.spec.name is required', '.spec.size breaks maximum 5'])
})

test.each([
  ['^(a+)+$', `${'a'.repeat(200)}!`, [' does not match its pattern']],
  ['^[[:digit:]]+$', 'one', [' does not match its pattern']],
  ['(?i)^\\pL+$', 'Été', []],
])('the pattern %s is read as Go reads it, and cannot backtrack', (pattern, text, faults) => {
  expect(violations(text, { type: 'string', pattern })).toEqual(faults)
})
