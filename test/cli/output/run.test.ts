import { expect, test } from 'vitest'
import { runMarkdown } from '../../../src/cli/output/run/markdown.ts'
import { runText } from '../../../src/cli/output/run.ts'
import { plain } from '../../../src/cli/output/text.ts'
import { parsePlan, readPlanFile } from '../../../src/plan/review/plan-file.ts'

const planOf = (changes) => ({
  command: 'sync',
  dryRun: true,
  outcome: 'planned',
  cluster: { context: 'c', server: 's', uid: null },
  from: null,
  to: null,
  sync: null,
  ...Object.fromEntries(
    [
      'steps',
      'releases',
      'drift',
      'copies',
      'repairs',
      'findings',
      'blockers',
      'spared',
      'remaining',
      'stays',
      'health',
      'healthGaps',
    ].map((list) => [list, []]),
  ),
  changes,
})
const change = (name, action, after = 'x') => ({
  ...{
    release: `n/r${name.length}`,
    action,
    apiVersion: 'v1',
    kind: 'ConfigMap',
    namespace: 'n',
    name,
    certain: true,
  },
  fields: [{ path: '.data.a', volatile: false, before: null, after }],
})
const large = planOf(
  Array.from({ length: 500 }, (_, index) =>
    change(`c${index}`, index % 5 ? 'update' : 'delete', 'line\n'.repeat(100)),
  ),
)

test('500 changes fit one screen, and with every value one comment', () => {
  expect(runText(large, false, plain).split('\n').length).toBeLessThan(25)
  const markdown = runMarkdown(large, true, ['verdict'], 'plan')
  expect(markdown.length).toBeLessThan(60_000)
  expect(markdown).toContain('did not fit')
})

test('names and values stay text', () => {
  const hostile = '```\n::error::\u001B[2J<img src=x> @all | [a](b)'
  const report = planOf([{ ...change(hostile, 'delete', hostile), release: hostile }])
  const markdown = runMarkdown(report, true, ['verdict'], 'plan')
  for (const text of [runText(report, true, plain), markdown])
    expect(text).not.toMatch(/^::error|[^\P{Cc}\n]/mu)
  expect(markdown.replace(/^(`{3,})\w*\n.*?\n\1$/gms, '')).not.toMatch(/<img|@all|\]\(|`/)
})

test.each([
  ['', 'it is empty'],
  ['Context: prod\n{}', 'it is not JSON'],
  ['{"schemaVersion":2}', 'has schemaVersion 2'],
  ['{"schemaVersion":1,"error":{}}', 'the command that wrote it failed'],
  [JSON.stringify({ schemaVersion: 1, ...planOf([{}]) }), 'changes.0.kind'],
])('a plan file that is damaged or newer is refused (%#)', (text, message) => {
  expect(() => parsePlan(text, 'plan.json')).toThrow(message)
})

test('a plan file past the limit is refused, even one that never ends', async () => {
  await expect(readPlanFile('/dev/zero')).rejects.toThrow('larger than 64 MiB')
})
