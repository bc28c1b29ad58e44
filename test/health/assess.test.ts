import { expect, test } from 'vitest'
import { toHealthEntry } from '../../src/health/entry.ts'
import { Secrets } from '../../src/objects/secrets/secrets.ts'
import { claim, deployment, job, onClaim, statefulSet, widget } from '../support/objects.ts'
import { judged, pod } from './observations.ts'

const waiting = (reason, more = {}) => ({
  containerStatuses: [{ name: 'app', state: { waiting: { reason } }, ...more }],
})
const conditions = (...list) => ({
  conditions: list.map(([type, status, observedGeneration]) => ({ type, status, observedGeneration })),
})
const custom = widget('example.com/v1', 'w')
const web = deployment('web', { replicas: 2 })
const half = { observedGeneration: 2, replicas: 2, updatedReplicas: 1, availableReplicas: 1 }
const source = { repoURL: 'r', helm: { values: 'a: 2', skipCrds: false } }
const app = (syncPolicy = { automated: {} }) => ({
  apiVersion: 'argoproj.io/v1alpha1',
  kind: 'Application',
  metadata: { name: 'a' },
  spec: { source, syncPolicy },
})
const argo = (sync, health, values = 'a: 2') => ({
  sync: { status: sync, comparedTo: { source: { repoURL: 'r', helm: { values } } } },
  health: { status: health },
})

test.each([
  ['a slow Pod', 'progressing', web, half, { pods: [pod('a', waiting('ContainerCreating'))] }],
  [
    'a Pod without a node',
    'progressing',
    web,
    half,
    { pods: [pod('a', conditions(['PodScheduled', 'False']))] },
  ],
  [
    'an evicted Pod',
    'progressing',
    web,
    half,
    { pods: [pod('a', { phase: 'Failed', ...waiting('CrashLoopBackOff') })] },
  ],
  [
    'an init container that crashes',
    'failed',
    web,
    half,
    { pods: [pod('a', { initContainerStatuses: waiting('CrashLoopBackOff').containerStatuses })] },
  ],
  [
    'a crash that the counts do not show yet',
    'failed',
    web,
    { ...half, updatedReplicas: 2, availableReplicas: 2 },
    { pods: [pod('a', waiting('CrashLoopBackOff'))] },
  ],
  ['a missing Secret', 'failed', web, half, { pods: [pod('a', waiting('CreateContainerConfigError'))] }],
  [
    'a refusal in an Event',
    'failed',
    statefulSet('s', { replicas: 2 }),
    half,
    { pods: [], events: [{ uid: 'u', reason: 'FailedCreate', message: 'no' }] },
  ],
  [
    'a partition',
    'not-rolled-out',
    statefulSet('s', { replicas: 2, updateStrategy: { rollingUpdate: { partition: 1 } } }),
    { ...half, availableReplicas: 2 },
  ],
  [
    'OnDelete with a Pod down',
    'progressing',
    statefulSet('s', { replicas: 2, updateStrategy: { type: 'OnDelete' } }),
    half,
  ],
  [
    'a Job that will try again',
    'progressing',
    job('j'),
    {},
    { pods: [pod('a', waiting('CrashLoopBackOff'))] },
  ],
  ['a Job without its image', 'failed', job('j'), {}, { pods: [pod('a', waiting('ErrImagePull'))] }],
  [
    'a late claim that is used',
    'progressing',
    claim('c'),
    {},
    { bindsLate: true, workloads: [{ live: onClaim(web, 'c') }] },
  ],
  ['a claim of an unknown class', 'unknown', claim('c'), {}],
  ['a fresh condition', 'healthy', custom, conditions(['Available', 'True', 2])],
  ['Ready, but not Synced', 'progressing', custom, conditions(['Ready', 'True', 2], ['Synced', 'False', 2])],
  [
    'an old generation as text',
    'progressing',
    custom,
    { observedGeneration: '1', ...conditions(['Ready', 'True']) },
  ],
  [
    'a hash for a generation',
    'healthy',
    custom,
    { observedGeneration: '7d9f', ...conditions(['Ready', 'True']) },
  ],
  [
    'a condition of no known age, after a change',
    'unknown',
    custom,
    conditions(['Ready', 'True']),
    { isChanged: true },
  ],
  ['Stalled', 'failed', custom, conditions(['Stalled', 'True', 2])],
  ['conditions that are no list', 'unknown', custom, { conditions: { Ready: true } }],
  [
    'an APIService that is down',
    'progressing',
    { ...custom, apiVersion: 'apiregistration.k8s.io/v1', kind: 'APIService' },
    conditions(['Available', 'False']),
  ],
  ['a synced Application', 'healthy', app(), argo('Synced', 'Healthy')],
  [
    'an Application that was synced with older values',
    'progressing',
    app(),
    argo('Synced', 'Healthy', 'a: 1'),
  ],
  ['a degraded Application', 'failed', app(), argo('Synced', 'Degraded')],
  ['an Application that waits for a manual sync', 'not-rolled-out', app({}), argo('OutOfSync', 'Healthy')],
])('%s is %s', (_, expected, object, status, surroundings = {}) => {
  expect(judged(object, status, surroundings).status).toBe(expected)
})

test('one line serves all the Pods with one cause, and none has a log', () => {
  const crashing = waiting('CrashLoopBackOff', {
    lastState: { terminated: { exitCode: 137, reason: 'OOMKilled', message: 'the log' } },
  })
  const pods = [pod('slow', {}), ...['a', 'b', 'c', 'd'].map((name) => pod(name, crashing))]
  expect(judged(web, half, { pods })).toMatchObject({
    details: [
      'Pods a and 3 more: container app is in CrashLoopBackOff, last exit code 137 (OOMKilled)',
      'Pod slow: it has not started',
    ],
    logs: ['kubectl --namespace=ns logs a --container=app --previous'],
  })
})

test('a Pod that keeps its StatefulSet from taking a fix comes with the command to delete it', () => {
  const pods = [pod('s-1', waiting('CrashLoopBackOff'), { 'controller-revision-hash': 'bad' })]
  expect(
    judged(statefulSet('s', { replicas: 2 }), { ...half, updateRevision: 'good' }, { pods }).details.at(-1),
  ).toBe('kubectl --namespace=ns delete pod s-1')
})

test('an entry has no signed URL', () => {
  const details = [
    'GET https://me:pass@registry.example/blob?X-Signature=abc: 429',
    'no postgres://app:p@ss@db/x',
  ]
  const assessment = { id: {}, health: { status: 'failed', summary: 's', details } }
  expect(toHealthEntry(assessment, new Secrets()).message).toBe(
    's\nGET https://registry.example/blob 429\nno postgres://db/x',
  )
})
