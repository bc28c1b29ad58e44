import { expect, test } from 'vitest'
import { plainWork } from '../../../src/commands/pending-work.ts'
import { buildRun } from '../../../src/plan/tasks/run.ts'
import { EMPTY_LEDGER } from '../../../src/state/ledger/format.ts'

const sync = plainWork(EMPTY_LEDGER)
const steps = { pre: [{ key: 'a' }], post: [{ key: 'b' }] }
const up = { ...sync, ...steps, command: 'up', to: '2.0.0', records: 'version' }
const planned = [{ key: 'crds' }, { key: 'helm' }]

test.each([
  ['apply', sync, {}, 'recover sync/prepare crds helm changes verify finish:deploy'],
  ['up', up, {}, 'recover begin a 2.0.0/sync/prepare crds helm changes b verify finish:version'],
  [
    'a canary',
    up,
    { isPartial: true },
    'recover begin a 2.0.0/sync/prepare crds helm changes verify finish:nothing',
  ],
  [
    'up --phase pre',
    { ...up, sync: false, post: [], records: 'pre' },
    {},
    'recover begin a verify finish:nothing',
  ],
  ['up at the deployed version', { ...up, isUpToDate: true }, {}, 'recover'],
  [
    'rollback',
    { ...up, command: 'rollback', undoes: { copies: [{}] } },
    {},
    'recover begin a rollback/copies rollback/releases crds helm changes rollback/copies-again b verify finish:version',
  ],
])('the tasks of %s', (_, work, more, expected) => {
  const tasks = buildRun(work, { planned, ...more })
  expect(tasks.map(({ key, records }) => (records ? `${key}:${records}` : key)).join(' ')).toBe(expected)
})
