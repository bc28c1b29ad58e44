import { expect, test } from 'vitest'
import { operationOutcome, syncOperation } from '../../../src/clients/argocd/status.ts'

const ours = syncOperation({ spec: {} }, 'id', false)
const automated = { initiatedBy: { automated: true } }
const manual = { initiatedBy: { username: 'admin' } }

test.each([
  ['ours is waiting', ours, undefined, undefined, 'running'],
  ['ours is being retried', ours, ours, 'Running', 'running'],
  ['ours has passed', undefined, ours, 'Succeeded', 'succeeded'],
  ['ours has failed', undefined, ours, 'Error', 'failed'],
  ['self-heal has followed', automated, undefined, undefined, 'running'],
  ['self-heal has passed', undefined, automated, 'Succeeded', 'succeeded'],
  ['self-heal has failed', undefined, automated, 'Failed', 'failed'],
  ["somebody else's has passed", undefined, manual, 'Succeeded', 'superseded'],
  ['ours was removed', undefined, undefined, undefined, 'superseded'],
])('%s', (_, operation, last, phase, outcome) => {
  const status = { operationState: last && { operation: last, phase } }
  expect(operationOutcome({ operation, status }, 'id')).toBe(outcome)
})
