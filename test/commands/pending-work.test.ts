import fc from 'fast-check'
import { expect, test } from 'vitest'
import { workOfSync, workOfUp } from '../../src/commands/pending-work.ts'
import { newerModule } from '../../src/commands/upgrade/version-findings.ts'
import { fileNameOf, parseVersion, versionOfFile } from '../../src/plan/modules/versions.ts'
import { buildRun } from '../../src/plan/tasks/run.ts'
import { EMPTY_LEDGER } from '../../src/state/ledger/format.ts'
import { nextLedger } from '../../src/state/ledger/next-ledger.ts'
import { preKey } from '../../src/state/ledger/task-key.ts'

const VERSIONS = ['6.1.0', '6.2.0-rc.1', '6.2.0-rc.10', '6.2.0', '6.9.0', '6.10.0']
const upgrades = VERSIONS.map((version) => ({
  version,
  pre: [{ id: 'a' }, { id: 'b' }],
  post: [{ id: 'a' }],
}))
const modules = { upgrades, strays: [] }
const at = (version, completed = []) => ({ ...EMPTY_LEDGER, version, completed })
const modulesRun = (from, to) =>
  workOfUp(modules, at(from), { to, sync: true }).post.map(({ key }) => key.split('/')[0])

test('a prerelease comes before its release, so each module runs once on the way', () => {
  expect(modulesRun('6.1.0', '6.2.0-rc.2')).toEqual(['6.2.0-rc.1'])
  expect(modulesRun('6.2.0-rc.2', '6.2.0')).toEqual(['6.2.0-rc.10', '6.2.0'])
  expect(() => modulesRun('6.2.0', '6.2.0-rc.1')).toThrow('downgrade')
})

test('a release needs no module of its own, unless it leaps past the next minor or major', () => {
  for (const to of ['6.10.3', '6.11.2', '7.0.0-rc.1', '7.0.1'])
    expect(modulesRun('6.2.0', to)).toEqual(['6.9.0', '6.10.0'])
  for (const to of ['6.12.0', '7.1.0', '62.0.0'])
    expect(() => modulesRun('6.2.0', to)).toThrow(`No upgrade module has version ${to}`)
  expect(modulesRun('7.3.0', '7.4.0')).toEqual([])
})

test('a cluster that is ahead of the newest module is up to date', () => {
  expect(workOfUp(modules, at('7.3.0'), { sync: true })).toMatchObject({ to: '7.3.0', isUpToDate: true })
})

test('`requires` names the version to go to first', () => {
  const strict = { strays: [], upgrades: [{ version: '6.2.0' }, { version: '6.3.0', requires: '>=6.2.0' }] }
  expect(() => workOfUp(strict, at('6.1.0'), { sync: true })).toThrow(
    expect.objectContaining({ hint: expect.stringContaining('--to 6.2.0') }),
  )
  expect(workOfUp(strict, at('6.1.0'), { to: '6.2.0', sync: true }).to).toBe('6.2.0')
  expect(workOfUp(strict, at('6.2.0'), { sync: true }).to).toBe('6.3.0')
})

test('a misnamed module stops `up` and `sync` only while its version is pending', () => {
  const withStray = { upgrades, strays: [{ file: 'v6.11.0.ts', version: '6.11.0', message: 'Rename it' }] }
  for (const agendaOf of [workOfUp, workOfSync]) {
    expect(() => agendaOf(withStray, at('6.10.0'), { sync: true })).toThrow('v6.11.0.ts: Rename it')
    expect(agendaOf(withStray, at('6.11.0'), { sync: true }).to).toBe('6.11.0')
  }
})

test('--from counts only without a ledger', () => {
  const from = (ledger) => workOfUp(modules, ledger, { from: '6.1.0', sync: true }).from
  expect(from(EMPTY_LEDGER)).toBe('6.1.0')
  expect(from(at('6.9.0'))).toBe('6.9.0')
})

test('wherever its runs are cut off, an upgrade does each step once, in order', () => {
  const stepsOf = (ledger) =>
    buildRun(workOfUp(modules, ledger, { sync: true })).filter(({ kind }) => kind === 'step')
  fc.assert(
    fc.property(fc.constantFrom(...VERSIONS), fc.array(fc.nat(6)), (from, cuts) => {
      let ledger = at(from)
      const done = []
      for (const cut of [...cuts, Infinity]) {
        const tasks = stepsOf(ledger).slice(0, cut)
        done.push(...tasks.map(({ key }) => key))
        ledger = tasks.map((it) => ({ ...it, type: 'step-ended', outcome: 'ran' })).reduce(nextLedger, ledger)
      }
      expect(done).toEqual(stepsOf(at(from)).map(({ key }) => key))
    }),
  )
})

test('a step that is added to `pre` after the sync has every release synced again', () => {
  const ledger = {
    ...at('6.9.0', ['6.10.0/pre/a', preKey('6.10.0')]),
    partial: { to: '6.10.0', synced: { 'n/a': 'uid' }, remaining: [] },
  }
  const work = workOfUp(modules, ledger, { sync: true })
  expect(work).toMatchObject({ pre: [{ key: '6.10.0/pre/b' }], sync: true })
  const begun = nextLedger(ledger, {
    type: 'deploy-began',
    aim: { ...work, hasPreSteps: true, selected: [], unsynced: ['n/a'] },
  })
  expect(begun.partial).toEqual({ to: '6.10.0', synced: {}, remaining: ['n/a'] })
})

test.each([
  ['6.9.0', ['newer-module']],
  ['6.10.0-rc.1', []],
  ['6.10.1', []],
])('a sync to %s is blocked by %j', (to, rules) => {
  const work = workOfUp(modules, at('6.2.0'), { to, sync: true })
  expect(newerModule(modules, work).map(({ rule }) => rule)).toEqual(rules)
  expect(newerModule({ ...modules, arePackaged: true }, work)).toEqual([])
})

test('a version is spelt in three ways, and has one file name', () => {
  expect(['6.2.0', 'v6.2.0', 'v6_2_0'].map(parseVersion)).toEqual(['6.2.0', '6.2.0', '6.2.0'])
  for (const version of VERSIONS) expect(versionOfFile(fileNameOf(version))).toBe(version)
})
