import { describe, expect, test } from 'vitest'
import { MAX_DEPTH, TOO_DEEP, TOO_MANY_ALIASES } from '../../../src/objects/manifests/limits.ts'
import { parse } from '../../commands/check/support.ts'

const head = (name = 'a') => `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\n`
const places = (text: string) =>
  parse(text).manifests.map(({ manifest, line }) => [manifest.metadata.name, line])

describe('documents', () => {
  test.each([
    ['LF', '\n'],
    ['CRLF', '\r\n'],
  ])('each object gets its first line, with %s', (_, end) => {
    const text = `# top\n---\n${head('a')}--- # two\n\n# note\n${head('b')}---\nnull\n---\n`
    expect(places(text.replaceAll('\n', end))).toEqual([
      ['a', 3],
      ['b', 10],
    ])
  })

  test('a stream of JSON objects may be followed by YAML', () => {
    const json = (name: string) => JSON.stringify({ apiVersion: 'v1', kind: 'Pod', metadata: { name } })
    expect(places(`${json('a')}\n${json('b')}\n---\n${head('c')}`)).toEqual([
      ['a', 1],
      ['b', 2],
      ['c', 4],
    ])
  })

  test('the items of a typed list take its kind and keep their own lines', () => {
    const text = 'apiVersion: v1\nkind: SecretList\nitems:\n- metadata:\n    name: a\n- metadata: {name: b}\n'
    expect(parse(text).manifests).toMatchObject([
      { line: 4, manifest: { apiVersion: 'v1', kind: 'Secret' } },
      { line: 6, manifest: { apiVersion: 'v1', kind: 'Secret' } },
    ])
  })

  test('a field is found on the line that wins, or else at the nearest field above it', () => {
    const [located] = parse(`${head()}spec: {}\nspec:\n  list:\n  - a: 1\n  - a: 2\n    b: 3\n`).manifests
    expect(located?.lineOf?.(['spec'])).toBe(6)
    expect(located?.lineOf?.(['spec', 'list', 1, 'b'])).toBe(10)
    expect(located?.lineOf?.(['spec', 'list', 1, 'absent'])).toBe(9)
  })

  test('a hook may leave its name to the server', () => {
    const hook = 'apiVersion: batch/v1\nkind: Job\nmetadata:\n  generateName: seed-\n'
    expect(places(`${hook}  annotations: {argocd.argoproj.io/hook: PreSync}\n`)).toEqual([['seed-xxxxx', 1]])
    expect(parse(hook).problems[0]?.message).toContain('metadata.name is missing')
  })
})

describe('a broken document', () => {
  test.each([
    ['bad indentation', `${head()}data:\n  a: 1\n b: 2\n`, 7, 'not valid YAML'],
    ['a tab', `${head()}data:\n\ta: 1\n`, 6, 'tab characters'],
    ['an unknown alias', `${head()}data: *nowhere\n`, 5, 'unidentified alias'],
    ['a template in a value', `${head()}data:\n  a: {{ .Values.a }}\n`, 6, 'Render it first'],
    ['a no-break space', `${head()}a:\u00A0b\nc: d\n`, 6, 'no-break space'],
    ['a code fence', `\`\`\`yaml\n${head()}`, 1, 'Markdown code fence'],
    ['a // comment', '// note\n{\n"kind": "A"\n}\n', 3, '// comments'],
    ['a space in its kind', 'apiVersion: v1\nkind: "Pod "\nmetadata: {name: a}\n', 2, 'kind may hold only'],
    ['no kind', 'apiVersion: v1\nmetadata: {name: a}\n', 1, 'kind is missing'],
    ['a map as apiVersion', 'kind: A\nmetadata: {name: a}\napiVersion: {toString: 1}\n', 3, 'not a string'],
    ['a number as a name', head('12'), 4, 'metadata.name is not a string'],
    ['a boolean annotation', `${head()}  annotations:\n    a: yes\n`, 6, 'Put it in quotes'],
    ['a number as a label', `${head()}  labels:\n    a: 1.0\n`, 6, 'Put it in quotes'],
    ['infinity', `${head()}a: .inf\n`, 5, 'JSON has no .inf'],
    ['a null key', `${head()}~: a\n`, 5, 'read as null'],
    ['a colon with no space', `${head()}a: {b:, c: 1}\n`, 5, 'Put a space after it'],
    ['an escaped slash', `${head()}a:\n  # why\n  "x\\/y"\n`, 7, 'only in JSON'],
    ['a control character', `${head()}a: |\n  \u001B[0m\n`, 6, 'U+001B'],
    ['a list in a list', 'kind: List\nitems:\n- kind: List\n  items: []\n', 3, 'no list inside a list'],
    ['a document that kubectl drops', `${head()}...\n${head('b')}`, 6, 'kubectl would not see'],
    ['plain data', 'replicas: 2\n', 1, 'not a Kubernetes object'],
  ])('with %s is reported at its line, and its neighbours are read', (fault, broken, line, message) => {
    const { manifests, problems } = parse(`${head('before')}---\n${broken}---\n${head('after')}`)
    const isOtherData = fault === 'plain data' || undefined
    expect(problems).toEqual([
      { file: 'in.yaml', line: line + 5, message: expect.stringContaining(message), isOtherData },
    ])
    expect(manifests.map(({ manifest }) => manifest.metadata.name)).toEqual(['before', 'after'])
  })

  test.each(['*hunter2', '"hunter2', '!!int hunter2', '!hunter2!x a', '[hunter2', 'hunter2: a: b'])(
    'is not quoted, since %s may be a password',
    (value) => {
      const { problems } = parse(`${head()}stringData:\n  password: ${value}\n`)
      expect(problems).toHaveLength(1)
      expect(problems[0]?.message).not.toContain('hunter2')
    },
  )
})

describe('limits', () => {
  const nested = (depth: number) => `${head()}a: ${'['.repeat(depth)}${']'.repeat(depth)}\n`
  const messages = (text: string) => parse(text).problems.map(({ message }) => message)
  const levels = Array.from(
    { length: 12 },
    (_, at) => `a${at + 1}: &a${at + 1} [${Array(9).fill(`*a${at}`)}]\n`,
  )
  const bomb = `a0: &a0 ${'x'.repeat(100)}\n${levels.join('')}`

  test('nesting is taken up to the limit', () => {
    expect(messages(nested(MAX_DEPTH))).toEqual([])
    expect(messages(nested(MAX_DEPTH + 1))).toEqual([TOO_DEEP])
    expect(messages(nested(100_000))).toEqual([TOO_DEEP])
  })

  test('an alias that holds itself is refused', () => {
    expect(messages(`${head()}a: &a [*a]\n`)).toEqual([TOO_DEEP])
  })

  test.each([
    ['in a field', `${head()}${bomb}`],
    ['as the apiVersion', `${bomb}apiVersion: *a12\nkind: A\nmetadata: {name: a}\n`],
    ['in each of many documents', `${head()}${bomb}---\n`.repeat(50)],
  ])('aliases that multiply %s are refused once', (_, text) => {
    expect(messages(text)).toEqual([TOO_MANY_ALIASES])
  })

  test('a thousand aliases to one block are fine', () => {
    const { manifests } = parse(
      `${head()}a: &a {text: ${'x'.repeat(1000)}}\nb: [${Array(1000).fill('*a')}]\n`,
    )
    expect(manifests[0]?.manifest.b).toHaveLength(1000)
  })
})
