import fc from 'fast-check'
import { stringify } from 'yaml'

const TRICKY = [...'<>&"\\/\'\n #:-{}[],é日😀\u00A0\u0001']
const textOf = (extra: string[]) =>
  fc.string({ unit: fc.oneof(fc.constantFrom(...TRICKY, ...extra), fc.constantFrom(...'abcXYZ019')) })

function manifestOf(text: fc.Arbitrary<string>) {
  const key = text.map((rest) => `k${rest}`)
  const number = fc.oneof(fc.maxSafeInteger(), fc.double({ noNaN: true, noDefaultInfinity: true }))
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.oneof(text, number, fc.boolean(), fc.constant(null)),
      fc.array(tie('value'), { maxLength: 4 }),
      fc.dictionary(key, tie('value'), { maxKeys: 4 }),
    ),
  }))
  const metadata = fc.record(
    {
      name: fc.constant('generated'),
      namespace: fc.constantFrom('kube-system', '', null),
      annotations: fc.option(fc.dictionary(key, fc.option(text), { maxKeys: 3 })),
    },
    { requiredKeys: ['name'] },
  )
  const type = fc.constantFrom(
    { apiVersion: 'v1', kind: 'ConfigMap' },
    { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole' },
  )
  return fc.tuple(type, fc.record({ metadata, spec: value })).map(([head, body]) => ({ ...head, ...body }))
}

const plainScalar = fc.oneof(
  fc.stringMatching(/^[-+]?(0[xob]?)?[0-9_]{1,21}$/),
  fc.stringMatching(/^[-+]?[0-9_]{0,4}\.[0-9_]{0,4}([eE][-+]?[0-9]{1,2})?$/),
  fc.stringMatching(/^[0-9]{1,4}[-:][0-9]{1,2}[-:][0-9]{1,2}$/),
  fc.mixedCase(fc.constantFrom('y', 'n', 'yes', 'no', 'on', 'off', 'true', 'false', 'null', '~')),
)

const several = <T>(item: fc.Arbitrary<T>) => fc.array(item, { minLength: 1, maxLength: 15, size: 'max' })

/** Files of several objects: as JSON, as YAML that a library wrote, and as YAML with scalars that people type. */
export const manifestFiles = {
  JSON: several(manifestOf(textOf([...'\t\r\b\u007F\u0085\u2028\u2029\uD800']))).map((all) =>
    all.map((manifest) => JSON.stringify(manifest)).join('\n'),
  ),
  YAML: several(manifestOf(textOf([]))).map((all) =>
    all.map((manifest) => stringify(manifest, { version: '1.1' })).join('---\n'),
  ),
  'unquoted scalars': several(several(plainScalar)).map((all) =>
    all
      .map(
        (scalars) =>
          `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: generated}\nspec:\n- ${scalars.join('\n- ')}\n`,
      )
      .join('---\n'),
  ),
}
