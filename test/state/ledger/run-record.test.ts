import { expect, test } from 'vitest'
import { reconcileLedger } from '../../../src/commands/reconcile-ledger.ts'
import { EMPTY_LEDGER } from '../../../src/state/ledger/format.ts'
import { newRollbackPoint } from '../../../src/state/ledger/rollback-point.ts'
import { withRun } from '../../../src/state/ledger/run-record.ts'

const run = (id, more = {}) => ({ id: String(id), status: 'succeeded', steps: [], ...more })

test('a record is bounded at any size of platform, and says what it lacks', () => {
  const many = Array.from({ length: 5000 }, (_, index) => ({
    kind: 'ConfigMap',
    name: `${'n'.repeat(200)}${index}`,
  }))
  const [record] = withRun(
    [],
    run(1, { steps: many, releases: many, deleted: many, accepted: many, health: { objects: many } }),
  )
  expect(JSON.stringify(record, null, 1).length).toBeLessThan(320 * 1024)
  expect(record).toMatchObject({ omitted: { deleted: 4900, steps: 4800 } })
  expect(record.steps.at(-1)).toEqual(many.at(-1))
})

test('syncs that change nothing do not push out one that did', () => {
  const runs = Array.from({ length: 50 }, (_, index) => run(index, { isIdle: true })).reduce(withRun, [
    run('tuesday'),
  ])
  expect(runs).toHaveLength(20)
  expect(runs[0].id).toBe('49')
  expect(runs.at(-1).id).toBe('tuesday')
})

test.each([
  ['a retry joins a failed sync', '1.0.0', true, [], { to: '1.0.0', releases: ['a', 'b'] }],
  ['a sync is abandoned as a whole', '1.0.0', true, ['a'], null],
  ['an upgrade starts anew only for that release', '2.0.0', false, ['a'], { to: '2.0.0', releases: ['b'] }],
  ['a sync takes over a failed upgrade', '2.0.0', true, [], { to: '1.0.0', releases: ['a', 'b'] }],
])('%s', (_, to, isSync, changed, expected) => {
  const releases = ['a', 'b'].map((name) => ({ namespace: 'ns', name }))
  const point = { ...newRollbackPoint('1.0.0', to, null), runs: ['1'], releases }
  const states = releases.map(({ name }) => ({
    release: `ns/${name}`,
    isChanged: changed.includes(name),
    isSettled: true,
  }))
  const { rollback } = reconcileLedger(
    { ...EMPTY_LEDGER, runs: [run(1, { status: 'failed' })] },
    point,
    states,
    {
      isSync,
    },
  )
  expect(rollback && { to: rollback.to, releases: rollback.releases.map(({ name }) => name) }).toEqual(
    expected,
  )
})
