import { expect, test } from 'vitest'
import { rolloutState } from '../../../src/health/kinds/rollout.ts'

const ready = { replicas: 2, updatedReplicas: 2, availableReplicas: 2 }
const stalled = { conditions: [{ type: 'Progressing', reason: 'ProgressDeadlineExceeded' }] }
const daemons = { desiredNumberScheduled: 3, numberAvailable: 3 }

test.each([
  ['Deployment', {}, ready, 'done'],
  ['Deployment', {}, { ...ready, observedGeneration: 1 }, 'waiting'],
  ['Deployment', {}, { ...ready, replicas: 3 }, 'waiting'],
  ['Deployment', {}, { ...ready, availableReplicas: 1, ...stalled }, 'failed'],
  ['Deployment', { replicas: 0 }, { replicas: 1, ...stalled }, 'waiting'],
  ['StatefulSet', {}, { ...ready, updatedReplicas: 1 }, 'waiting'],
  [
    'StatefulSet',
    { updateStrategy: { rollingUpdate: { partition: 1 } } },
    { ...ready, updatedReplicas: 1 },
    'done',
  ],
  ['DaemonSet', {}, { ...daemons, updatedNumberScheduled: 2 }, 'waiting'],
  ['DaemonSet', {}, { ...daemons, updatedNumberScheduled: 3 }, 'done'],
])('a %s with %j and %j is %s', (kind, spec, status, state) => {
  const workload = {
    kind,
    metadata: { generation: 2 },
    spec: { replicas: 2, ...spec },
    status: { observedGeneration: 2, ...status },
  }
  expect(rolloutState(workload).state).toBe(state)
})
