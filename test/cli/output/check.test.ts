import { describe, expect, test } from 'vitest'
import { stringify } from 'yaml'
import { type CheckFormat, formatCheck } from '../../../src/cli/output/check.ts'
import { checkManifests } from '../../../src/commands/check/manifests.ts'
import type { CheckResult } from '../../../src/commands/check/result.ts'
import { configMap, configMapOf, deployment, parse, REPEATED_ENV } from '../../commands/check/support.ts'

const format = (result: CheckResult, name: CheckFormat) => formatCheck(result, name, (_, text) => text)

test.each(['text', 'json', 'github', 'junit'] as const)('a report as %s', async (name) => {
  const documents = [configMap('small'), configMapOf(270_000), deployment(REPEATED_ENV)].map((it) =>
    stringify(it),
  )
  const input = parse([...documents, 'a: 1\n b: 2\n'].join('---\n'), 'deploy/web.yaml')
  const projectFindings = [
    {
      rule: 'stuck-release',
      severity: 'error',
      message: 'Release web is pending-upgrade.',
      fix: 'Roll it back:\nhelm rollback web',
    },
  ]
  const result = checkManifests({ ...input, skipped: 2 }, { applier: 'kubectl', skip: [], projectFindings })
  await expect(`${format(result, name)}\n`).toMatchFileSnapshot(`check/${name}.golden`)
})

describe('awkward names', () => {
  const name = 'a<b>&"c" 100%\r\n::error::d\u001B[2J\uFFFF'
  const file = 'a,b:c\n%.yaml'
  const input = parse(configMap(name, {}, { uid: 'u' }), file)
  const result = checkManifests(input, { applier: 'helm', skip: [] })

  test('stay on one line of text, with controls made visible', () => {
    const text = format(result, 'text')
    expect(text).toContain(
      'a,b:c\\n%.yaml:1: error [server-owned-metadata] ConfigMap default/a<b>&"c" 100%\\u000d\\n::error::d\\u001b[2J',
    )
    expect(text.replaceAll('\n', '')).not.toMatch(/\p{Cc}/u)
    expect(text).not.toMatch(/^\s*::/m)
  })

  test('come back from JSON as they were', () => {
    expect(JSON.parse(format(result, 'json'))).toMatchObject({
      objects: [{ name, file }],
      findings: [{ name, file }],
    })
  })

  test('make one workflow command', () => {
    const lines = format(result, 'github').split(/[\r\n]/)
    expect(lines).toHaveLength(2)
    expect(lines[0]).toContain(
      '::error file=a%2Cb%3Ac%0A%25.yaml,line=1,title=server-owned-metadata::ConfigMap default/a<b>&"c" 100%25\\u000d%0A',
    )
  })

  test('add no markup to JUnit, and no character that XML forbids', () => {
    const xml = format(result, 'junit')
    expect(xml).toContain('a&#60;b&#62;&#38;&#34;c&#34; 100%\\u000d&#10;::error::d\\u001b[2J\uFFFD"')
    expect(xml.match(/(?<=<)\w+/g)).toEqual(['testsuites', 'testsuite', 'testcase', 'failure'])
    expect(xml.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\uFFFF]|&(?!#\d+;)/u)
  })
})

test.each(['text', 'json', 'github', 'junit'] as const)("%s shows none of a Secret's values", (name) => {
  const secret = { ...configMap('a', { stringData: { key: 'hunter2'.repeat(160_000) } }), kind: 'Secret' }
  const report = format(checkManifests(parse(secret), { applier: 'kubectl', skip: [] }), name)
  expect(report).toContain('.stringData.key')
  expect(report).not.toContain('hunter2')
})
