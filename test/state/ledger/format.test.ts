import { readFileSync } from 'node:fs'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { whatRollbackLeaves } from '../../../src/commands/rollback/what-stays.ts'
import { digestPaths } from '../../../src/objects/secrets/secret-paths.ts'
import { withBaselines } from '../../../src/state/ledger/baselines.ts'
import { EMPTY_LEDGER, parseLedger } from '../../../src/state/ledger/format.ts'
import { withRenderCacheEntries } from '../../../src/state/ledger/render-cache.ts'
import { newRollbackPoint, withAdopted, withRelease } from '../../../src/state/ledger/rollback-point.ts'
import { withRun } from '../../../src/state/ledger/run-record.ts'

const stored = readFileSync(`${import.meta.dirname}/format-1.json`, 'utf8')

test('a ledger in format 1 opens whole', () => {
  const ledger = parseLedger(stored, 'here')
  expect(ledger).toMatchObject({ ...JSON.parse(stored), format: 4, newestModule: '6.2.0', spared: [] })
  expect(ledger.rollback).toMatchObject({
    from: '6.1.0',
    to: '6.2.0',
    steps: ['6.2.0/pre/strip-oversized-last-applied'],
    obstacle: undefined,
  })
  expect(parseLedger(JSON.stringify(ledger), 'here')).toEqual(ledger)
})

test('a ledger in format 2 opens whole, and its history says which modules have run', () => {
  const text = readFileSync(`${import.meta.dirname}/format-2.json`, 'utf8')
  const ledger = parseLedger(text, 'here')
  expect(ledger).toEqual({
    ...JSON.parse(text),
    format: 4,
    rollback: { ...JSON.parse(text).rollback, copies: [] },
    secretSources: {},
    copyNamespaces: [],
    baselines: [],
    proofs: [],
    owedHooks: [],
    helmfiles: [],
    spared: [],
    modules: { since: '1.0.0', ran: ['1.2.0'] },
  })
  expect(parseLedger(JSON.stringify(ledger), 'here')).toEqual(ledger)
  expect(() => parseLedger(JSON.stringify({ ...ledger, format: 5 }), 'here')).toThrow('is in format 5')
})

test('an upgrade whose sync began under format 1 cannot be rolled back, as it has no revisions', () => {
  expect(parseLedger(stored.replace('sync/prepare', 'sync/helmfile'), 'here').rollback.obstacle).toContain(
    'no revisions',
  )
})

test('with 500 releases, thousands of adoptions and a full history, it fits its ConfigMap', () => {
  const [run] = JSON.parse(stored).runs
  const revision = { number: 1000, uid: crypto.randomUUID() }
  const names = Array.from({ length: 500 }, (_, index) => ({
    namespace: 'n'.repeat(30),
    name: `${'r'.repeat(40)}${index}`,
  }))
  const touched = names.map((name) => ({
    ...name,
    before: revision,
    last: revision,
    isInFlight: false,
    runsHooks: true,
    waits: true,
    timeout: '600s',
  }))
  const adopted = Object.fromEntries(
    Array.from({ length: 3500 }, (_, index) => [`apps/Deployment/${'n'.repeat(20)}/object-${index}`, 'a/b']),
  )
  const rollback = withAdopted(touched.reduce(withRelease, newRollbackPoint('1.0.0', '2.0.0', null)), adopted)
  const partial = {
    to: '2.0.0',
    synced: names.map(({ namespace, name }) => `${namespace}/${name}`),
    remaining: [],
  }
  const runs = Array.from({ length: 20 }, (_, id) => ({
    ...run,
    id: `${id}`,
    steps: Array(500).fill(run.steps[0]),
  }))
  const baselines = withBaselines(
    [],
    partial.synced.map((release) => ({
      release,
      isOwed: true,
      objects: '12345678:h:12345 '.repeat(50),
      leaving: Object.keys(adopted).slice(0, 5),
    })),
  )
  const proofs = withRenderCacheEntries(
    [],
    partial.synced.map((release) => ({ release, seal: 's'.repeat(43), reads: Array(5).fill(release) })),
  )
  expect(rollback.obstacle).toBeUndefined()
  expect(
    JSON.stringify(
      { ...EMPTY_LEDGER, rollback, partial, baselines, proofs, runs: runs.reduce(withRun, []) },
      null,
      1,
    ).length,
  ).toBeLessThan(1024 ** 2)
})

test.each([undefined, '', 'null', '{}', stored.replace('"6.1.0"', '"six"')])(
  'a damaged ledger is never taken for an empty one (%#)',
  (text) => {
    expect(() => parseLedger(text, 'here')).toThrow('The ledger in here is damaged')
  },
)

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
  const point = {
    crds: 0,
    releases: [],
    adopted: {},
    overwritten: ['ConfigMap n/old', 'ConfigMap n/new, .data.a (by kubectl)'],
  }
  expect(whatRollbackLeaves(point, [], { changes: [] }).slice(0, 2)).toEqual([
    'If the upgrade has overwritten manual edits in ConfigMap n/old, they do not come back.',
    'A manual edit that the upgrade has overwritten does not come back: ConfigMap n/new, .data.a (by kubectl).',
  ])
})

test('a ledger in format 3 opens whole, and still says where its secrets are', () => {
  const { state } = JSON.parse(readFileSync(`${import.meta.dirname}/../released/d889f4c.json`, 'utf8'))
  const old = JSON.parse(state[0].data['ledger.json'])
  const [{ secretPaths, ...release }] = old.rollback.releases
  const ledger = parseLedger(state[0].data['ledger.json'], 'here')
  expect(secretPaths).toEqual([['db', 'password']])
  expect(ledger).toEqual({
    ...old,
    format: 4,
    rollback: { ...old.rollback, releases: [release], copies: [] },
    secretSources: { 'released-d889f4c/app': { places: digestPaths(secretPaths) } },
    copyNamespaces: [],
  })
})
