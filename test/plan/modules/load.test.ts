import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { loadModules } from '../../../src/plan/modules/load.ts'
import { scaffold } from '../../../src/plan/modules/scaffold.ts'

function folderWith(files) {
  const folder = mkdtempSync(join(tmpdir(), 'shipstep-modules-'))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  for (const [name, source] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true })
    writeFileSync(join(folder, name), source)
  }
  return folder
}
const source = (version, rest = '') =>
  `import { defineUpgrade } from 'shipstep'\nexport default defineUpgrade({ version: '${version}', description: '', ${rest} })\n`

test('modules load in semver order, however they were saved, and what lies beside them is left alone', async () => {
  const folder = folderWith({
    'v6_10_0.ts':
      `\uFEFFimport { id } from './v6_10_0-helpers.js'\n${source('6.10.0', 'pre: [{ id, run() {} }]')}`.replaceAll(
        '\n',
        '\r\n',
      ),
    'v6_10_0-helpers.ts': "export const id: string = 'shared'",
    'v6_9_0.mjs': source('6.9.0'),
    'v6_9_0.test.ts': "throw new Error('loaded')",
    'helpers.ts': "throw new Error('loaded')",
  })
  await scaffold(folder, '6.10.0-rc.1')
  expect((await loadModules(folder)).upgrades).toMatchObject([
    { version: '6.9.0' },
    { version: '6.10.0-rc.1' },
    { pre: [{ id: 'shared' }] },
  ])
  await expect(scaffold(folder, '6.9.0')).rejects.toThrow('v6_9_0.mjs already exists')
})

test.each([
  ['a syntax error', { 'v1_0_0.ts': '\nexport default {{' }, /v1_0_0\.ts: .*v1_0_0\.ts:2/],
  [
    'a duplicate version',
    { 'v1_0_0.js': source('1.0.0'), 'v1_0_0.ts': source('1.0.0') },
    /v1_0_0\.ts: .*v1_0_0\.js is also version 1\.0\.0/,
  ],
  [
    'a duplicate step id',
    { 'v1_0_0.ts': source('1.0.0', "pre: [{ id: 'a', run() {} }, { id: 'a', run() {} }]") },
    /v1_0_0\.ts: pre: two steps have the id "a"/,
  ],
  [
    'another version than its name',
    { 'v1_0_0.ts': source('1.1.0') },
    /v1_0_0\.ts: It says version "1\.1\.0"/,
  ],
  [
    'a misspelt key',
    { 'v1_0_0.ts': source('1.0.0', "pre: [{ id: 'a', run() {}, wehn() {} }]") },
    /v1_0_0\.ts: pre\[0\]: .*wehn/,
  ],
  [
    'a generator',
    { 'v1_0_0.ts': source('1.0.0', "pre: [{ id: 'a', async *run() {} }]") },
    /pre\[0\]\.run: .*generator/,
  ],
  [
    'a recreated claim',
    { 'v1_0_0.ts': source('1.0.0', "remedies: [{ do: 'recreate', kind: 'pvc', name: 'a' }]") },
    /never recreated/,
  ],
  [
    'a misspelt rule',
    { 'v1_0_0.ts': source('1.0.0', "remedies: [{ do: 'accept', rule: 'delete-data' }]") },
    /Did you mean deletes-data/,
  ],
  ['no default export', { 'v1_0_0.ts': 'export const a = 1' }, /v1_0_0\.ts: It has no default export/],
])('%s is reported with its file', async (_, files, message) => {
  await expect(loadModules(folderWith(files))).rejects.toThrow(message)
})

test('the docs show their example as it is tested', () => {
  const read = (path) => readFileSync(join(import.meta.dirname, '../../../docs', path), 'utf8')
  expect(read('writing-upgrades.md')).toContain(read('examples/v6_3_0.ts'))
})
