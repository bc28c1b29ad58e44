import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import fc from 'fast-check'
import { expect, onTestFinished, test } from 'vitest'
import { z } from 'zod'
import { readProjectFile } from '../../../src/plan/modules/project-file.ts'
import { parseProjectFile, projectFileSchema } from '../../../src/plan/modules/project-file-format.ts'
import { remedyEntry } from '../../../src/plan/rules/wording.ts'

const KEEP = '- {do: keep, kind: pvc, namespace: shop, name: data}'
const keep = { do: 'keep', kind: 'pvc', namespace: 'shop', name: 'data' }
const parse = (text) => parseProjectFile(text, 'shipstep.yaml').remedies

function helmfileBeside(content, name = 'shipstep.yaml') {
  const folder = mkdtempSync(join(tmpdir(), 'shipstep-project-'))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  mkdirSync(join(folder, 'helmfile.d'))
  writeFileSync(join(folder, name), content)
  return join(folder, 'helmfile.d')
}

test.each(['', '# nothing yet\n', '---\n', 'remedies:\n', 'remedies: []'])('%j has no remedy', (text) => {
  expect(parse(text)).toEqual([])
})

test('a name stays the text that was typed', () => {
  const entry = '- &first {do: keep, kind: pvc, namespace: 010, name: no}\n- {<<: *first, name: 1.10}'
  expect(parse(`---\nremedies:\n${entry}\n---\n`)).toEqual([
    { ...keep, namespace: '010', name: 'no' },
    { ...keep, namespace: '010', name: '1.10' },
  ])
})

test.each([
  [`remedys:\n${KEEP}`, 'line 1: there is no key "remedys". Did you mean remedies?'],
  ['remedies:\n- do: keep\n  kind: pvc\n  nmae: x', 'line 4: there is no key "nmae". Did you mean name?'],
  [`remedies:\n${KEEP}\n- {do: recrate}`, 'line 3: there is no remedy "recrate". Did you mean recreate?'],
  [
    'remedies:\n- {do: accept, rule: delete-data, kind: pvc, name: x}',
    'line 2: there is no rule "delete-data". Did you mean deletes-data?',
  ],
  ['remedies:\n\n- {do: accept, rule: deletes-data}', 'line 3: this remedy lacks `kind`'],
  ['remedies:\n- {kind: pvc, name: x}', 'line 2: this remedy lacks `do`'],
  ['remedies:\n- {do: keep, kind: pvc, name: }', 'line 2: `name` is empty'],
  ['remedies:\n- {do: keep, kind: pvc, name: [a, b]}', 'line 2: `name` has to be one word'],
  [
    'remedies:\n- {do: keep, kind: pvc, name: x, environments: prod}',
    'line 2: `environments` has to be a list',
  ],
  [
    'remedies:\n- {do: recreate, kind: pvc, name: x}',
    'line 2: a CRD, PVC, PV or Namespace is never recreated',
  ],
  ['checks:\n- {name: a, run: helm test shop}', 'line 2: `run` has to be a list'],
  ['checks:\n- {name: a, run: []}', 'line 2: `run` is empty'],
  ['checks:\n- {run: [a]}', 'line 2: this check lacks `name`'],
  ['checks:\n- {name: a, run: [a], timout: 5s}', 'line 2: there is no key "timout". Did you mean timeout?'],
  ['checks:\n- {name: a, run: [a], timeout: 30}', 'line 2: `timeout` has to be a duration with its unit'],
  [
    'checks:\n- {name: a, run: [a]}\n- {name: a, run: [b], environments: [x]}',
    'line 3: two checks have the name a',
  ],
  ['remedies: {do: keep}', 'line 1: `remedies` has to be a list'],
  ['remedies: [keep]', 'line 1: this entry has to be a map'],
  [KEEP, 'line 1: the file has to be a map'],
  [`remedies:\n${KEEP}\nremedies:\n${KEEP}`, 'line 3: Map keys must be unique'],
  [`remedies:\n\t${KEEP}`, 'line 2: Tabs are not allowed'],
  [`remedies: []\n---\nremedies:\n${KEEP}`, 'line 2: a second YAML document begins'],
  ['remedies:\n- {do: keep, kind: pvc, name: *x}', 'line 2: Unresolved alias'],
])('%j is refused with its line and the cause', (text, message) => {
  expect(() => parse(text)).toThrow(`shipstep.yaml, ${message}`)
})

test('the line that a blocker prints names its object, whatever the name', () => {
  const name = fc.oneof(
    fc.string({ unit: 'grapheme', minLength: 1 }),
    fc.constantFrom('null', 'NULL', '~', '1e3', 'a: b'),
  )
  fc.assert(
    fc.property(name, (name) => {
      const line = remedyEntry('accept', { group: '', kind: 'Secret', namespace: 'n', name }, 'deletes-data')
      expect(parse(`remedies:\n  ${line}`)).toEqual([
        { do: 'accept', rule: 'deletes-data', kind: 'secret', namespace: 'n', name },
      ])
    }),
  )
})

test.each([
  ['prod', ['data', 'only-prod']],
  ['default', ['data']],
  [undefined, ['data']],
])('in the environment %s, a file from Windows has the remedies for %j', async (environment, names) => {
  const text = `remedies:\r\n${KEEP}\r\n- {do: keep, kind: pvc, name: only-prod, environments: [prod]}\r\n`
  const { declared } = await readProjectFile(
    helmfileBeside(Buffer.from(`\ufeff${text}`, 'utf16le')),
    environment,
  )
  expect(declared.map(({ name }) => name)).toEqual(names)
})

test.for([
  ['lone carriage returns', `# A comment\rremedies:\r${KEEP}\r`],
  ['no-break spaces', `remedies:\n${KEEP.replaceAll(' ', '\u00a0')}`],
])('a file with %s reads as a clean one', async ([, text]) => {
  const { declared } = await readProjectFile(helmfileBeside(text), 'default')
  expect(declared).toMatchObject([{ do: 'keep', name: 'data' }])
})

test('a check runs beside its file, with its words as they were typed, in its own environments', async () => {
  const inEach = ['dev', 'prod'].map(
    (it) => `- {name: a, run: [${it}, 010, no, ''], timeout: 1m30s, environments: [${it}]}`,
  )
  const helmfile = helmfileBeside(`checks:\n${inEach.join('\n')}`)
  expect((await readProjectFile(helmfile, 'prod')).checks).toEqual([
    { name: 'a', run: ['prod', '010', 'no', ''], timeoutMs: 90_000, folder: join(helmfile, '..') },
  ])
})

test('a file that would be overlooked, or is too large, is refused', async () => {
  await expect(readProjectFile(helmfileBeside('', 'shipstep.yml'), 'e')).rejects.toThrow('would be ignored')
  await expect(readProjectFile(helmfileBeside('#'.repeat(2 ** 20 + 1)), 'e')).rejects.toThrow(
    'larger than 1 MiB',
  )
})

test('the JSON Schema that ships is that of the parser', () => {
  const shipped = JSON.parse(readFileSync('shipstep.schema.json', 'utf8'))
  expect(shipped).toEqual(z.toJSONSchema(projectFileSchema, { target: 'draft-7' }))
})
