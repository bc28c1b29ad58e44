import { expect, test } from 'vitest'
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
