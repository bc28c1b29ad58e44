import { randomBytes, randomUUID } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { gzipSync } from 'node:zlib'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { whatIsLost } from '../../../src/commands/rollback/what-stays.ts'
import { digestPaths } from '../../../src/objects/secrets/secret-paths.ts'
import { EMPTY_DEPLOY } from '../../../src/state/ledger/deploy.ts'
import { decodeLedger, encodeLedger } from '../../../src/state/ledger/encoding.ts'
import { EMPTY_LEDGER } from '../../../src/state/ledger/format.ts'
import { nextLedger } from '../../../src/state/ledger/next-ledger.ts'
import { withRun } from '../../../src/state/ledger/run-record.ts'

const read = (name) => readFileSync(`${import.meta.dirname}/${name}`, 'utf8')
const parse = (text) => decodeLedger({ data: { 'ledger.json': text } }, 'here')
const stored = read('format-1.json')
const format3 = JSON.parse(JSON.parse(read('../released/d889f4c.json')).state[0].data['ledger.json'])
const expectToSurviveStoring = (ledger) =>
  expect(decodeLedger(encodeLedger(ledger).content, 'here')).toEqual(ledger)

test('a ledger in format 1 opens whole', () => {
  const ledger = parse(stored)
  expect(ledger).toMatchObject({ ...JSON.parse(stored), format: 4, newestModule: '6.2.0', spared: [] })
  expect(ledger.deploys).toMatchObject([
    {
      state: 'unfinished',
      from: '6.1.0',
      to: '6.2.0',
      steps: ['6.2.0/pre/strip-oversized-last-applied'],
      obstacle: undefined,
    },
  ])
  expectToSurviveStoring(ledger)
})

test('an upgrade whose sync began under format 1 cannot be rolled back, as it has no revisions', () => {
  expect(parse(stored.replace('sync/prepare', 'sync/helmfile')).deploys[0].obstacle).toContain('no revisions')
})

test('a ledger in format 2 opens whole, and its history says which modules have run', () => {
  const { rollback, ...old } = JSON.parse(read('format-2.json'))
  const [{ last, isInFlight, ...release }] = rollback.releases
  const ledger = parse(read('format-2.json'))
  expect(ledger).toEqual({
    ...EMPTY_LEDGER,
    ...old,
    format: 4,
    modules: { since: '1.0.0', ran: ['1.2.0'] },
    deploys: [
      {
        ...EMPTY_DEPLOY,
        ...rollback,
        changedBy: rollback.runs,
        intent: 'synced',
        releases: [{ ...release, after: last, seen: 1 }],
      },
    ],
  })
  expectToSurviveStoring(ledger)
})

test('a ledger in format 3 opens whole, with its way back, its environment and where its secrets are', () => {
  const { rollback, baselines, ...old } = format3
  const [{ secretPaths, before, last }] = rollback.releases
  const ledger = parse(JSON.stringify(format3))
  expect(ledger).toMatchObject({
    ...old,
    format: 4,
    environment: 'default',
    deploys: [
      { runs: rollback.runs, helmfile: { file: 'helmfile.yaml' }, releases: [{ before, after: last }] },
    ],
    secretSources: { 'released-d889f4c/app': { places: digestPaths(secretPaths) } },
  })
  expectToSurviveStoring(ledger)
})

test.each([
  ['an upgrade', '2.0.0', 'failed', { command: 'up', to: '2.0.0' }, true],
  ['a sync', '1.0.0', 'failed', {}, true],
  ['a sync of other releases', '1.0.0', 'failed', { selected: ['other/app'] }, false],
  ['a verification, by the same commit', '1.0.0', 'succeeded', { isIdle: true }, true],
  ['a verification, by another commit', '1.0.0', 'succeeded', {}, false],
])('whether %s that format 3 left half done carries on as one deploy', (_, to, syncStatus, aim, isRetry) => {
  const old = structuredClone(format3)
  Object.assign(old.rollback, { state: 'unfinished', from: '1.0.0', to, steps: [] })
  old.runs[0].steps.at(-1).status = syncStatus
  const events = [
    { type: 'run-recorded', run: { id: 'new', steps: [] } },
    {
      type: 'deploy-began',
      aim: {
        command: 'sync',
        from: '1.0.0',
        to: '1.0.0',
        intent: 'x',
        selected: ['released-d889f4c/app'],
        ...aim,
      },
    },
  ]
  const [deploy] = events.reduce(nextLedger, parse(JSON.stringify(old))).deploys
  expect(deploy.runs).toEqual([...(isRetry ? old.rollback.runs : []), 'new'])
})

test('a rollback point of format 3 that spans two environments becomes a deploy for each', () => {
  const old = structuredClone(format3)
  Object.assign(old.rollback, { from: '1.0.0', steps: [], runs: [...old.rollback.runs, 'second'] })
  old.rollback.releases.push({ ...old.rollback.releases[0], namespace: 'prod' })
  old.helmfiles.push({ ...old.helmfiles[0], environment: 'prod', releases: ['prod/app'] })
  old.runs.unshift({
    ...old.runs[0],
    id: 'second',
    command: 'sync',
    releases: [{ ...old.runs[0].releases[0], release: 'prod/app' }],
  })
  expect(parse(JSON.stringify(old))).toMatchObject({
    environment: 'default',
    deploys: [
      { environment: 'prod', runs: ['second'], releases: [{ namespace: 'prod' }] },
      { environment: 'default', runs: format3.rollback.runs, releases: [{ namespace: 'released-d889f4c' }] },
    ],
  })
})

/** Releases with long names, 100 secret values each at paths of their own, and ten objects each. */
function largeLedger(count: number) {
  const random = (bytes) => randomBytes(bytes).toString('base64url')
  const names = Array.from({ length: count }, (_, index) => ({
    namespace: `team-${random(6)}`,
    name: `service-${random(6)}-${index}`,
  }))
  const labels = names.map(({ namespace, name }) => `${namespace}/${name}`)
  const revision = () => ({ number: 100, uid: randomUUID() })
  const deploys = Array.from({ length: 8 }, (_, id) => ({
    ...EMPTY_DEPLOY,
    runs: [`${id}`],
    changedBy: [`${id}`],
    releases: names.map((name) => ({
      ...name,
      before: revision(),
      after: revision(),
      seen: 100,
      runsHooks: true,
      waits: true,
    })),
  }))
  const objects = () => Array.from({ length: 10 }, () => `${random(6)}:h:${random(4)}`).join(' ')
  deploys[0].baselines = labels.map((release) => ({ release, isOwed: true, objects: objects(), leaving: [] }))
  const [run] = JSON.parse(stored).runs
  return {
    ...EMPTY_LEDGER,
    deploys,
    runs: Array.from({ length: 20 }, (_, id) => ({
      ...run,
      id: `${19 - id}`,
      steps: Array(500).fill(run.steps[0]),
    })).reduce(withRun, []),
    partial: {
      to: '2.0.0',
      synced: Object.fromEntries(labels.map((it) => [it, randomUUID()])),
      remaining: [],
    },
    helmfiles: [{ file: 'helmfile.yaml', environment: 'default', checkout: '', releases: labels }],
    proofs: labels.map((release) => ({ release, seal: random(32), reads: [] })),
    secretSources: Object.fromEntries(labels.map((it) => [it, { places: random(375) }])),
  }
}

test('1,000 releases with 100 secret values each fit, with the way back of the last deploys', () => {
  const whole = largeLedger(1000)
  const { ledger, content } = encodeLedger(whole, { isBeforeSync: true })
  expect(
    content.data['ledger.json'].length + Buffer.from(content.binaryData['releases.json.gz'], 'base64').length,
  ).toBeLessThan(1024 ** 2)
  expect(ledger.secretSources).toEqual(whole.secretSources)
  expect(ledger.deploys.slice(0, 2)).toEqual(whole.deploys.slice(0, 2))
})

test('a run for which there is no room is refused', () => {
  expect(() => encodeLedger(largeLedger(2000), { isBeforeSync: true })).toThrow('The ledger has no room')
})

const { data } = encodeLedger(EMPTY_LEDGER).content
const packed = (text) => ({ data, binaryData: { 'releases.json.gz': gzipSync(text).toString('base64') } })
test.each([
  ...[undefined, '', 'null', '{}', stored.replace('"6.1.0"', '"six"')].map((text) => ({
    data: { 'ledger.json': text },
  })),
  { data },
  { data, binaryData: { 'releases.json.gz': 'AAAA' } },
  packed('{"deploys":'),
  packed('{"deploys":[{}]}'),
])('a damaged ledger is never taken for an empty one (%#)', (content) => {
  expect(() => decodeLedger(content, 'here')).toThrow('The ledger in here is damaged')
})

test('a newer format is refused', () => {
  expect(() => parse('{"format":5}')).toThrow('is in format 5')
})

test('the history is bounded, newest first, and only its newest run can be running', () => {
  const [template] = JSON.parse(stored).runs
  fc.assert(
    fc.property(fc.array(fc.nat(600), { minLength: 1, maxLength: 40, size: 'max' }), (sizes) => {
      const runs = sizes.map((size, id) => ({
        ...template,
        id: `${id}`,
        status: 'running',
        steps: Array(size).fill(template.steps[0]),
      }))
      const ledger = { runs: runs.reduce(withRun, []) }
      expect(ledger.runs.length).toBeLessThanOrEqual(20)
      expect(JSON.stringify(ledger, null, 1).length).toBeLessThan(1024 ** 2)
      expect(ledger.runs.filter(({ status }) => status === 'running')).toMatchObject([{ id: runs.at(-1).id }])
    }),
    { numRuns: 10 },
  )
})

test('where format 2 allowed overwriting, a rollback does not claim that an edit was lost', () => {
  const deploy = {
    ...EMPTY_DEPLOY,
    overwritten: ['ConfigMap n/old', 'ConfigMap n/new, .data.a (by kubectl)'],
  }
  expect(whatIsLost(deploy, { changes: [], findings: [] })).toEqual([
    'If the upgrade has overwritten manual edits in ConfigMap n/old, they do not come back.',
    'A manual edit that the upgrade has overwritten does not come back: ConfigMap n/new, .data.a (by kubectl).',
  ])
})
