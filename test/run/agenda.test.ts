import fc from 'fast-check'
import { expect, test } from 'vitest'
import { fileNameOf, parseVersion, versionOfFile } from '../../src/modules/versions.ts'
import { planUp, preKey, syncKey, withoutStaleSync } from '../../src/run/agenda.ts'
import { EMPTY_LEDGER, withCompleted, withVersion } from '../../src/state/ledger-format.ts'

const VERSIONS = ['6.1.0', '6.2.0-rc.1', '6.2.0-rc.10', '6.2.0', '6.9.0', '6.10.0']
const upgrades = VERSIONS.map((version) => ({
  version,
  pre: [{ id: 'a' }, { id: 'b' }],
  post: [{ id: 'a' }],
}))
const at = (version, completed = []) => ({ ...EMPTY_LEDGER, version, completed })
const modulesRun = (from, to) =>
  planUp(upgrades, at(from), { to, sync: true }).post.map(({ key }) => key.split('/')[0])

test('a prerelease comes before its release, so each module runs once on the way', () => {
  expect(modulesRun('6.1.0', '6.2.0-rc.2')).toEqual(['6.2.0-rc.1'])
  expect(modulesRun('6.2.0-rc.2', '6.2.0')).toEqual(['6.2.0-rc.10', '6.2.0'])
  expect(() => modulesRun('6.2.0', '6.2.0-rc.1')).toThrow('downgrade')
})

test('a release needs no module of its own, unless it is past the newest minor', () => {
  expect(modulesRun('6.2.0', '6.10.3')).toEqual(['6.9.0', '6.10.0'])
  expect(() => modulesRun('6.2.0', '6.11.0')).toThrow('No upgrade module has version 6.11.0')
})

test('--from counts only without a ledger', () => {
  const from = (ledger) => planUp(upgrades, ledger, { from: '6.1.0', sync: true }).from
  expect([from(EMPTY_LEDGER), from(at('6.9.0'))]).toEqual(['6.1.0', '6.9.0'])
})

test('wherever its runs are cut off, an upgrade does each step and the sync once, in order', () => {
  const keysOf = (plan) => [
    ...plan.pre.map(({ key }) => key),
    ...(plan.sync ? [syncKey(plan.to, 'helmfile')] : []),
    ...plan.post.map(({ key }) => key),
  ]
  fc.assert(
    fc.property(fc.constantFrom(...VERSIONS), fc.array(fc.nat(6)), (from, cuts) => {
      let ledger = at(from)
      const done = []
      for (const cut of [...cuts, Infinity]) {
        const plan = planUp(upgrades, ledger, { sync: true })
        const keys = keysOf(plan).slice(0, cut)
        done.push(...keys)
        ledger = keys.reduce(withCompleted, ledger)
        if (cut >= plan.pre.length) ledger = withCompleted(ledger, preKey(plan.to))
      }
      expect(done).toEqual(keysOf(planUp(upgrades, at(from), { sync: true })))
      expect(withVersion(ledger, '6.10.0').completed).toEqual([])
    }),
  )
})

test('a step that is added to `pre` after the sync has the sync run again', () => {
  const ledger = at('6.9.0', ['6.10.0/pre/a', preKey('6.10.0'), syncKey('6.10.0', 'helmfile')])
  const plan = planUp(upgrades, ledger, { sync: true })
  expect(plan).toMatchObject({ pre: [{ key: '6.10.0/pre/b' }], sync: true })
  const afterFailedSync = withCompleted(withoutStaleSync(ledger, plan), '6.10.0/pre/b')
  expect(planUp(upgrades, afterFailedSync, { sync: true })).toMatchObject({ pre: [], sync: true })
})

test('a sync of some releases does not pass for a sync of all', () => {
  const selectors = ['name=a']
  const ledger = at('6.9.0', [
    '6.10.0/pre/a',
    '6.10.0/pre/b',
    preKey('6.10.0'),
    syncKey('6.10.0', 'helmfile', selectors),
  ])
  expect(
    [selectors, []].map((selectors) => planUp(upgrades, ledger, { sync: true, selectors }).sync),
  ).toEqual([false, true])
})

test('a version is spelt in three ways, and has one file name', () => {
  expect(['6.2.0', 'v6.2.0', 'v6_2_0'].map(parseVersion)).toEqual(['6.2.0', '6.2.0', '6.2.0'])
  for (const version of VERSIONS) expect(versionOfFile(fileNameOf(version))).toBe(version)
})
