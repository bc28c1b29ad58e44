import { expect, test } from 'vitest'
import { brokenContainerOf } from '../../../src/health/kinds/containers.ts'
import { reloadsAny } from '../../../src/health/kinds/mounted-files.ts'
import { probationOf } from '../../../src/health/kinds/restarts.ts'
import { deployment, withPod } from '../../support/objects.ts'
import { ago, judged, observed, pod } from '../observations.ts'

const probationMsOf = (observation) => probationOf(observation).ms
const web = deployment('web', { replicas: 1 })
const DONE = { observedGeneration: 2, replicas: 1, updatedReplicas: 1, availableReplicas: 1 }

/** A Pod that has been ready for two seconds. Its container has run for `up` seconds, and the last time for `last`. */
const running = ({ up, last, restartCount = 0, ...container }) =>
  pod(
    'a',
    {
      conditions: [{ type: 'Ready', status: 'True', lastTransitionTime: ago(2) }],
      containerStatuses: [
        {
          name: 'app',
          restartCount,
          state: { running: { startedAt: ago(up) } },
          lastState: last && { terminated: { exitCode: 1, startedAt: ago(up + last), finishedAt: ago(up) } },
        },
      ],
    },
    {},
    { containers: [{ name: 'app', ...container }] },
  )

test.each([
  ['no probe', { up: 3 }, 0],
  ['the default probe', { up: 3, livenessProbe: {} }, 33],
  ['a delayed probe', { up: 10, livenessProbe: { initialDelaySeconds: 60, failureThreshold: 6 } }, 116],
  ['a probe that may hang', { up: 10, livenessProbe: { periodSeconds: 5, timeoutSeconds: 20 } }, 60],
  ['a startup probe before it', { up: 100, livenessProbe: {}, startupProbe: {} }, 34],
  ['a probe that has had its chance', { up: 100, livenessProbe: {} }, 0],
  ['a crash after 40 s', { up: 5, last: 40 }, 55],
  ['a restart after a day', { up: 5, last: 86_400 }, 0],
])('the probation of a container with %s', (_, container, seconds) => {
  expect(probationMsOf(observed(web, DONE, { pods: [running(container)] }))).toBe(seconds * 1000)
})

test.each([
  ['crashes every 15 s', 'progressing', { up: 5, last: 15, restartCount: 2 }],
  ['has crashed once', 'healthy', { up: 5, last: 15, restartCount: 1 }],
  ['has long outlasted its crashes', 'healthy', { up: 200, last: 15, restartCount: 9 }],
  ['restarts with its node', 'healthy', { up: 5, last: 86_400, restartCount: 9 }],
])('for the baseline, a workload whose container %s is %s', (_, status, container) => {
  expect(judged(web, DONE, { pods: [running(container)] })).toMatchObject({
    status,
    serving: Number(status === 'healthy'),
  })
})

test('a readiness probe that has begun to fail keeps its container on probation', () => {
  const failure = (seconds) => ({
    uid: 'a',
    container: 'app',
    probe: 'readiness',
    time: Date.parse(ago(seconds)),
  })
  const probationAfter = (event) =>
    probationMsOf(observed(web, DONE, { pods: [running({ up: 9 })], events: [event] }))
  expect([probationAfter(failure(1)), probationAfter(failure(3))]).toEqual([15_000, 0])
})

test.each([
  [true, { configMap: { name: 'c' } }, {}],
  [true, { projected: { sources: [{ configMap: { name: 'c' } }] } }, {}],
  [false, { configMap: { name: 'c' } }, { subPath: 'file' }],
  [false, { secret: { secretName: 'c' } }, {}],
])(
  'it is %s that a running Pod gets a new ConfigMap through %j, mounted with %j',
  (expected, volume, mount) => {
    const workload = withPod(
      web,
      { volumes: [{ name: 'v', ...volume }] },
      { volumeMounts: [{ name: 'v', ...mount }] },
    )
    const rewritten = [{ kind: 'ConfigMap', namespace: 'ns', name: 'c' }]
    expect(reloadsAny(observed(workload).live, rewritten)).toBe(expected)
  },
)

const ended = (name, exitCode) => ({ name, state: { terminated: { exitCode } } })

test.each([
  ['the task, and not the sidecar that was stopped after it', 'Never', ended('task', 2), 'task'],
  ['nothing, if the task has succeeded', 'Never', ended('task', 0), undefined],
  ['the sidecar, while the task runs', 'Never', { name: 'task', state: { running: {} } }, 'proxy'],
])('the broken container of a Job is %s', (_, restartPolicy, task, expected) => {
  const status = { initContainerStatuses: [ended('proxy', 137)], containerStatuses: [task] }
  const spec = { restartPolicy, initContainers: [{ name: 'proxy', restartPolicy: 'Always' }] }
  expect(brokenContainerOf(pod('a', status, {}, spec))?.name).toBe(expected)
})
