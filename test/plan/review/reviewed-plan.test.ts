import { expect, test } from 'vitest'
import { emptyOutline } from '../../../src/deploy/report/report.ts'
import { reportOf } from '../../../src/deploy/report/run-report.ts'
import { Secrets } from '../../../src/objects/secrets/secrets.ts'
import { plan } from '../../../src/plan/plan.ts'
import { parsePlan } from '../../../src/plan/review/plan-file.ts'
import { configMap, deployment, hook, secret } from '../../support/objects.ts'
import { changeSetFrom, upgrade } from '../../support/plain.ts'

const helm = { version: '4.2.0', major: 4 }
const project = {
  helm,
  releases: [],
  userFlags: [],
  options: {},
  invocation: { selectors: [], stateValues: [], needs: [], env: {} },
}
project.releases.push({ file: { syncArgs: [] }, flags: [] })

/** A STAND-IN for the cluster and the render. `again` is what a second render gives, and `known` has further secrets. */
async function planOf({ was, is, again = is, commands = [], known = [] }, reviewed = undefined) {
  const setOf = (objects) => changeSetFrom(upgrade(was, objects, { settings: { helmfileHooks: commands } }))
  const [changeSet, second] = [await setOf(is), await setOf(again)]
  const secrets = new Secrets()
  for (const value of known) secrets.add(value)
  const cluster = {
    secrets,
    kubectl: [],
    async answer() {},
    confirmDrift: async (suspects) => suspects,
    pair: async () => changeSet.changes,
    predict: async () => changeSet,
    follow: async (_, own) => own,
  }
  const renderAgain = async (units) => new Map(units.map((unit) => [unit, second.units[0]]))
  const load = async () => ({ ...changeSet, deployer: { kind: 'helmfile', helm, project }, renderAgain })
  return { secrets, made: await plan(cluster, { load }, { depth: 'full', reviewed }) }
}

async function fileOf(scenario) {
  const { secrets, made } = await planOf(scenario)
  const cluster = { context: 'c', server: 's', uid: null }
  const events = [
    { type: 'surveyed', cluster },
    { type: 'planned', plan: made },
  ]
  const { report } = reportOf(events, emptyOutline('sync', 'planned'), {
    secrets,
    dryRun: true,
    withValues: true,
  })
  return JSON.stringify({ schemaVersion: 1, ...report })
}

async function departures(file, scenario) {
  const { made } = await planOf(scenario, parsePlan(file, 'plan.json'))
  return made.findings.filter(({ rule }) => rule === 'plan-changed').map(({ object }) => object.name)
}

const map = (data) => configMap('c', data)
const job = (name, value) => hook(configMap(name, { value }), 'pre-upgrade')
const HOST = 'registry.example.com'
const pulling = (tag, host = HOST) => [
  secret('s', { host }),
  deployment('d', {}, [{ name: 'app', image: `${host}/web:${tag}` }]),
]
const containers = (one, other) =>
  deployment('d', {}, [
    { name: 'keycloak', image: one },
    { name: 'postgres', image: other },
  ])
const NAMES = ['keycloak', 'postgres']
const touch = (...args) => [{ event: 'presync', command: 'touch', args }]
const token = (value, url) => map({ token: value, 'token.url': url })

test.each([
  ['the same', [map({ a: '1' })], { is: [map({ a: '2' })] }, { is: [map({ a: '2' })] }, []],
  ['less', [map({ a: '1' })], { is: [map({ a: '2', b: '2' })] }, { is: [map({ a: '2' })] }, []],
  ['another value', [map({ a: '1' })], { is: [map({ a: '2' })] }, { is: [map({ a: '3' })] }, ['c']],
  ['another field', [map({ a: '1' })], { is: [map({ a: '2' })] }, { is: [map({ a: '2', b: '2' })] }, ['c']],
  ['a creation without a field', [], { is: [map({ a: '1', b: '1' })] }, { is: [map({ a: '1' })] }, ['c']],
  ['a deletion', [map({})], { is: [map({})] }, { is: [] }, ['c']],
  [
    'a random value',
    [token('1', 'a')],
    { is: [token('2', 'b')] },
    { is: [token('3', 'b')], again: [token('4', 'b')] },
    [],
  ],
  [
    'the neighbour of a random value',
    [token('1', 'a')],
    { is: [token('2', 'b')] },
    { is: [token('3', 'c')], again: [token('4', 'c')] },
    ['c'],
  ],
  [
    "the neighbour of a Secret's key",
    [],
    { is: [secret('s', { token: 'a' })] },
    { is: [secret('s', { token: 'a', 'token.url': 'b' })] },
    ['s'],
  ],
  ['the visible part of a masked value', pulling(1), { is: pulling(2) }, { is: pulling(9) }, ['d']],
  [
    'its secret part',
    pulling(1, 'old.example.com'),
    { is: pulling(2) },
    { is: pulling(2, 'other.example.com') },
    [],
  ],
  [
    'a secret that only the plan knew',
    [],
    { is: [map({ a: `at ${HOST}` })], known: [HOST] },
    { is: [map({ a: `at ${HOST}` })] },
    [],
  ],
  [
    'and what is put after it',
    [],
    { is: [map({ a: `at ${HOST}` })], known: [HOST] },
    { is: [map({ a: `at ${HOST}.evil` })] },
    ['c'],
  ],
  [
    'a secret that only the run knows',
    [],
    { is: [map({ a: 'at some.example.com' })] },
    { is: [map({ a: 'at some.example.com' })], known: ['some.example.com'] },
    [],
  ],
  [
    'a key that is a secret',
    [],
    { is: [map({ [HOST]: 'a' })], known: [HOST] },
    { is: [map({ [HOST]: 'a' })] },
    [],
  ],
  ['its value', [], { is: [map({ [HOST]: 'a' })], known: [HOST] }, { is: [map({ [HOST]: 'b' })] }, ['c']],
  [
    'items whose keys are all masked',
    [containers('a', 'a')],
    { is: [containers('b', 'c')], known: NAMES },
    { is: [containers('b', 'c')], known: NAMES },
    [],
  ],
  [
    'a hook whose random name is in its content',
    [],
    { is: [job('a', 'a')] },
    { is: [job('b', 'b')], again: [job('c', 'c')] },
    [],
  ],
  ['a new hook', [], { is: [job('a', '1')] }, { is: [job('a', '1'), job('b', '1')] }, ['b']],
  ["a hook's content", [], { is: [job('a', '1')] }, { is: [job('a', '2')] }, ['a']],
  [
    'a random value in a hook',
    [],
    { is: [job('a', '1')] },
    { is: [job('a', '2')], again: [job('a', '3')] },
    [],
  ],
  [
    'a hook with a random name',
    [],
    { is: [job('a', '1')] },
    { is: [job('b', '1')], again: [job('c', '1')] },
    [],
  ],
  [
    'the content of such a hook',
    [],
    { is: [job('a', '1')] },
    { is: [job('b', '2')], again: [job('c', '2')] },
    ['b'],
  ],
  [
    'a value of a Secret that is a hook',
    [],
    { is: [hook(secret('s', { k: 'a' }))] },
    { is: [hook(secret('s', { k: 'b' }))] },
    [],
  ],
  ['the same command', [], { commands: touch('a') }, { commands: touch('a') }, []],
  ['a new command', [], {}, { commands: touch('a') }, ['app']],
  ["a command's arguments", [], { commands: touch('a') }, { commands: touch('b') }, ['app']],
])('where a run differs from its plan: %s', async (_, was, then, now, expected) => {
  const file = await fileOf({ was, ...then })
  expect(file).not.toContain(HOST)
  expect(await departures(file, { was, ...now })).toEqual(expected)
})

test('a file without the content of its hooks, as 30697ad wrote it, binds their kinds and events', async () => {
  const file = JSON.parse(await fileOf({ was: [], is: [job('a', '1')], commands: touch('a') }))
  file.sync.hooks = file.sync.hooks.map(({ release, event, kind, name }) => ({ release, event, kind, name }))
  const is = [job('b', '2'), hook(secret('s', {}), 'pre-upgrade')]
  expect(await departures(JSON.stringify(file), { was: [], is, commands: touch('b') })).toEqual(['s'])
})

test('an install that is repeated as an upgrade may run only the hooks that the plan had for that', async () => {
  const file = await fileOf({ is: [job('a', '1')] })
  expect(await departures(file, { was: [], is: [job('a', '1'), job('b', '1')] })).toEqual(['b'])
})
