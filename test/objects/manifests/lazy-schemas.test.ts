import fc from 'fast-check'
import { expect, test } from 'vitest'
import { stringify } from 'yaml'
import { parseManifests, parseValidManifests } from '../../../src/objects/manifests/parse.ts'

const manifestsOf = (set) => set.manifests.map(({ manifest, line }) => ({ manifest, line }))
const crd = (schemas, annotations = {}) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'widgets.example.com', annotations },
  spec: {
    versions: schemas.map((openAPIV3Schema, index) => ({
      name: `v${index}`,
      schema: { openAPIV3Schema },
      served: true,
    })),
    group: 'example.com',
  },
})

const text = fc.constantFrom(
  'plain',
  'a\n  openAPIV3Schema:\n    b: c\nd',
  '# no comment\n\nx',
  'x '.repeat(60),
  '',
)
const { schema } = fc.letrec((tie) => ({
  schema: fc.record(
    {
      description: text,
      required: fc.array(text, { maxLength: 2 }),
      properties: fc.oneof(
        { maxDepth: 2 },
        fc.constant({}),
        fc.dictionary(fc.constantFrom('a', 'openAPIV3Schema'), tie('schema')),
      ),
    },
    { requiredKeys: [] },
  ),
}))
const style = fc.record({
  indent: fc.constantFrom(2, 4),
  indentSeq: fc.boolean(),
  defaultStringType: fc.constantFrom('PLAIN', 'QUOTE_DOUBLE'),
  defaultKeyType: fc.constant('PLAIN'),
})

test('a CRD whose schemas are put off is the same as one that is parsed whole', () => {
  fc.assert(
    fc.property(
      fc.array(schema, { maxLength: 3 }),
      text,
      style,
      fc.boolean(),
      (schemas, note, options, isCrLf) => {
        const document = stringify(crd(schemas, { note }), { ...options, aliasDuplicateObjects: false })
        const file = `${document}---\n${document}`.replaceAll('\n', isCrLf ? '\r\n' : '\n')
        expect(manifestsOf(parseValidManifests(file, ''))).toEqual(manifestsOf(parseManifests(file, '')))
      },
    ),
  )
})

const withSchema = (body, rest = '') => `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
${body}
${rest}`

test.each([
  ['an anchor that is used outside it', withSchema('        type: &kind object', '  group: *kind')],
  ['a string that goes on at the margin', withSchema('        description: "one\ntwo: three"', '  group: a')],
  ['a comment at the margin', withSchema('        type: object\n# note\n        title: b', '  group: a')],
  ['nothing in it', withSchema('', '  group: a')],
])('so is one whose schema has %s', (_, file) => {
  expect(manifestsOf(parseManifests(file, ''))).toHaveLength(1)
  expect(manifestsOf(parseValidManifests(file, ''))).toEqual(manifestsOf(parseManifests(file, '')))
})

test('a schema is not parsed until it is used', () => {
  const file = withSchema('        type: [', '  group: example.com')
  expect(parseManifests(file, '').manifests).toEqual([])
  expect(parseValidManifests(file, '').manifests[0].manifest.spec.group).toBe('example.com')
})
