import { expect, test } from 'vitest'
import { deployment, service } from '../../support/objects.ts'
import { judged, pod } from '../observations.ts'

const DONE = { replicas: 1, updatedReplicas: 1, availableReplicas: 1 }
const backend = (container = {}, status = DONE, replicas = 1) => ({
  live: { ...deployment('web', { replicas }, [{ name: 'app', ...container }]), status },
})
const declaring = (...numbers) => ({ ports: numbers.map((containerPort) => ({ containerPort })) })
const leadingTo = (...targets) => service('web', { ports: targets.map((port) => ({ port })) })

test.each([
  ['that never had any', 'unknown', undefined, { before: undefined }],
  ['whose Pods are ready', 'failed', undefined, { workloads: [backend()] }],
  ['of no replicas', 'unknown', undefined, { workloads: [backend({}, {}, 0)] }],
  [
    'whose Pod is being created',
    'progressing',
    'awaits-workload',
    { workloads: [backend({}, { replicas: 1 })] },
  ],
  ['whose workload has other Pods', 'progressing', undefined, { workloads: [backend({}, DONE, 2)] }],
])('a Service without endpoints %s is %s', (_, status, cause, surroundings) => {
  const usual = { endpoints: { ready: 0, all: 0 }, before: { status: 'healthy' } }
  const health = judged(service('web'), {}, { ...usual, ...surroundings })
  expect([health.status, health.cause]).toEqual([status, cause])
})

const injected = { ...backend(declaring(80)), pods: [pod('a', {}, {}, { containers: [declaring(80, 90)] })] }

test.each([
  ['is led to another port', 'failed', [90], backend(declaring(80)), 1],
  ['has one of two led astray', 'failed', [80, 90], backend(declaring(80, 81)), 2],
  ['is left behind by its Pods', 'failed', [80], backend(declaring(90)), 1, false],
  ['gains an undeclared port', 'healthy', [80, 90], backend(declaring(80)), 1],
  ['had an undeclared port before', 'healthy', [90], backend(declaring(80)), 0],
  ['has Pods that declare nothing', 'healthy', [90], backend(), 1],
  ['has Pods that stop declaring one port', 'healthy', [80, 81], backend(declaring(80)), 2, false],
  [
    'is led to a port in an argument',
    'healthy',
    [90],
    backend({ ...declaring(80), args: ['--listen=:90'] }),
    1,
  ],
  ['is led to an injected sidecar', 'healthy', [90], injected, 1],
])('a Service that %s is %s', (_, status, targets, workload, serving, isChanged = true) => {
  const surroundings = {
    endpoints: { ready: 1, all: 1 },
    workloads: [workload],
    before: { serving },
    isChanged,
  }
  expect(judged(leadingTo(...targets), {}, surroundings).status).toBe(status)
})
