import fc from 'fast-check'
import { expect, test } from 'vitest'
import { decodeBaselines, encodeBaseline } from '../../src/health/baseline.ts'
import { healthySince } from '../../src/health/healthy-since.ts'
import { VerificationTracker } from '../../src/health/tracker.ts'
import { HEALTH_STATUSES } from '../../src/objects/status.ts'
import { withBaselines } from '../../src/state/ledger/baselines.ts'

const idOf = (name) => ({ group: 'apps', kind: 'Deployment', namespace: 'ns', name })
const seen = (name, status, { restarts = 0, triedAgoMs, ...more } = {}) => ({
  id: idOf(name),
  health: {
    status,
    summary: '',
    faults: status === 'failed' ? [{ source: 'pod', toleranceMs: 60_000, triedAgoMs }] : [],
  },
  restarts: [{ source: 'pod/app', count: restarts, describe: () => ({}) }],
  ...more,
})

/** Takes a look each second, and gives the verdict and its second. */
function follow(lookAt, limits = {}) {
  const tracker = new VerificationTracker({ timeoutMs: 600_000, settleMs: 30_000, ...limits })
  for (let second = 0; ; second++) {
    const verdict = tracker.addSnapshot(lookAt(second), second * 1000)
    if (verdict) return [verdict, second]
  }
}

const onProbation = (seconds, more) =>
  seen('a', 'healthy', { probation: { ms: Math.max(0, seconds) * 1000, msIfUndisturbed: 0 }, ...more })
const wasFailing = { before: { status: 'failed', fingerprint: 'a' } }

test.each([
  ['nothing to judge', () => [], ['passed', 0]],
  ['a slow rollout', (t) => [seen('a', t < 200 ? 'progressing' : 'healthy')], ['passed', 230]],
  [
    'a rollout that ends just in time',
    (t) => [seen('a', t < 590 ? 'progressing' : 'healthy')],
    ['passed', 620],
  ],
  ['one that never ends', () => [seen('a', 'progressing')], ['timed-out', 600]],
  ['a cause that lasts', () => [seen('a', 'failed')], ['failed', 60]],
  ['a cause that passes', (t) => [seen('a', t < 50 ? 'failed' : 'healthy')], ['passed', 80]],
  ['a crash in the quiet period', (t) => [seen('a', t < 20 ? 'healthy' : 'failed')], ['failed', 80]],
  ['restarts of long ago', () => [seen('a', 'healthy', { restarts: 40 })], ['passed', 30]],
  [
    'one restart between two looks',
    (t) => [seen('a', 'healthy', { restarts: Number(t >= 10) })],
    ['passed', 41],
  ],
  [
    'restarts that no look catches',
    (t) => [seen('a', 'healthy', { restarts: Math.floor(t / 10) })],
    ['failed', 30],
  ],
  [
    'a crash until the database is up',
    (t) => [
      seen('a', t < 170 ? 'failed' : 'healthy', { restarts: Math.min(Math.floor(t / 30), 5) }),
      seen('db', t < 150 ? 'progressing' : 'healthy'),
    ],
    ['passed', 200],
  ],
  [
    'a crash whose next try comes long after the database is up',
    (t) => [
      seen('a', t < 310 ? 'failed' : 'healthy', { triedAgoMs: Math.max(0, t - 150) * 1000 }),
      seen('db', t < 160 ? 'progressing' : 'healthy'),
    ],
    ['passed', 340],
  ],
  [
    'a crash beside a database that has restarted, once in this run and often before',
    (t) => [
      seen('a', t < 170 ? 'failed' : 'healthy'),
      seen('db', t < 150 ? 'progressing' : 'healthy', { restarts: t < 5 ? 7 : 8 }),
    ],
    ['passed', 200],
  ],
  [
    'three restarts of what is starting itself',
    (t) => [seen('a', 'progressing', { restarts: Math.floor(t / 10) })],
    ['failed', 30],
  ],
  ['a new Pod with a slow probe', (t) => [onProbation(100 - t, { isDeployed: true })], ['passed', 100]],
  [
    'a probe that is slower than the timeout',
    (t) => [onProbation(900 - t, { isDeployed: true })],
    ['passed', 600],
  ],
  ['a young Pod that the run has not deployed', (t) => [onProbation(100 - t)], ['passed', 30]],
  ['a Pod that is still getting a new file', () => [onProbation(0, { awaitsFiles: true })], ['passed', 120]],
  [
    'a Pod that the run has not deployed, and that restarts',
    (t) => [onProbation(100 - t, { restarts: Number(t > 9) })],
    ['passed', 100],
  ],
  [
    'a crash beside what never starts',
    () => [seen('a', 'failed'), seen('db', 'progressing')],
    ['failed', 359],
  ],
  [
    'old damage that has lost its last Pod',
    () => [
      seen('a', 'failed', {
        before: { ...wasFailing.before, serving: 2 },
        fingerprint: 'a',
        health: { ...seen('a', 'failed').health, serving: 0 },
      }),
    ],
    ['failed', 60],
  ],
  ['old damage', () => [seen('a', 'failed', { ...wasFailing, fingerprint: 'a' })], ['passed', 30]],
  [
    'old damage that was changed',
    () => [seen('a', 'failed', { ...wasFailing, fingerprint: 'b' })],
    ['failed', 60],
  ],
  [
    'a server that forbids all for a moment',
    (t) => [seen('a', t === 30 ? 'unknown' : t < 30 ? 'healthy' : 'failed')],
    ['failed', 91],
  ],
])('%s', (_, lookAt, expected) => {
  expect(follow(lookAt)).toEqual(expected)
})

test('a Pod that keeps losing its readiness never passes, though each spell outlasts the quiet period', () => {
  const unready = { health: { status: 'progressing', cause: 'not-ready' } }
  const isReady = (t) => t < 25 || (t > 30 && t % 40 > 5)
  expect(follow((t) => [onProbation(0, { isDeployed: true, ...(!isReady(t) && unready) })])[0]).toBe(
    'timed-out',
  )
})

test('what has restarted has to stay healthy for two quiet periods', () => {
  expect(follow((t) => [onProbation(0, { restarts: Number(t >= 10) })])).toEqual(['passed', 71])
})

test('checks get a quiet period even if no object has a health', () => {
  expect(follow(() => [], { hasChecks: true })).toEqual(['passed', 30])
})

test('it always ends, and passes only after a whole quiet period', () => {
  const phases = fc.array(
    fc.tuple(fc.constantFrom('healthy', 'progressing', 'failed'), fc.integer({ min: 1, max: 70 })),
    { minLength: 1 },
  )
  fc.assert(
    fc.property(phases, (list) => {
      const statuses = list.flatMap(([status, seconds]) => Array(seconds).fill(status))
      const statusAt = (second) => statuses[second % statuses.length]
      const [verdict, end] = follow((second) => [seen('a', statusAt(second))])
      const wasQuiet =
        end >= 30 &&
        Array.from({ length: 31 }, (_, back) => statusAt(end - back)).every((it) => it === 'healthy')
      expect(verdict === 'passed').toEqual(wasQuiet)
      expect(end).toBeLessThanOrEqual(630)
    }),
  )
})

test('a baseline gives back what was noted first, and stays bounded', () => {
  const objects = Array.from({ length: 20_000 }, (_, index) => ({
    id: idOf(`d${index}`),
    status: HEALTH_STATUSES[index % 9] ?? 'healthy',
    fingerprint: 'abcde',
  }))
  const baseline = (some, isOwed) => ({
    release: 'ns/app',
    isOwed,
    objects: encodeBaseline(some),
    leaving: [],
  })
  const retried = withBaselines(withBaselines([], [baseline(objects, true)]), [baseline([], false)])
  const before = decodeBaselines(retried)
  expect(JSON.stringify(retried).length).toBeLessThan(200_000)
  expect(retried[0].isOwed).toBe(true)
  expect(objects.filter(({ id, status }) => status === 'failed' && before(id)?.status !== status)).toEqual([])
})

test('a baseline keeps the counts, and a check stays healthy if any release has found it so', () => {
  const objects = (status, serving) => encodeBaseline([{ id: idOf('a'), status, fingerprint: 'f', serving }])
  const [healthy, failed] = [{ objects: objects('healthy', 12) }, { objects: objects('failed', 1) }]
  expect(decodeBaselines([failed])(idOf('a'))).toEqual({ status: 'failed', fingerprint: 'f', serving: 1 })
  for (const baselines of [
    [healthy, failed],
    [failed, healthy],
  ])
    expect(decodeBaselines(baselines)(idOf('a'))).toMatchObject({ status: 'healthy', serving: 12 })
})

const steady = (name, seconds) => seen(name, 'healthy', { steadyForMs: seconds * 1000 })

test.each([
  ['the last workload became healthy', 100, () => [steady('a', 90), steady('b', 20)], 10],
  ['the last write', 5, () => [steady('a', 90)], 25],
  ['either, which is long enough ago', 40, () => [steady('a', 35)], 0],
  ['the first look, if the last write is unknown', undefined, () => [steady('a', 90)], 30],
  ['the first look, if one object does not say', 100, () => [steady('a', 90), seen('b', 'healthy')], 30],
  ['the look that finds it healthy', 100, (t) => [t < 3 ? seen('a', 'progressing') : steady('a', 90)], 33],
])('the quiet period begins with %s', (_, idleSeconds, lookAt, second) => {
  expect(follow(lookAt, { idleForMs: idleSeconds && idleSeconds * 1000 })).toEqual(['passed', second])
})

const at = (second) => new Date(second * 1000).toISOString()
const pod = (ready, started) => ({
  status: {
    conditions: [{ type: 'Ready', lastTransitionTime: ready && at(ready) }],
    containerStatuses: [{ state: { running: { startedAt: at(started) } } }],
  },
})
const live = (apiVersion, kind, status) => ({ apiVersion, kind, metadata: { name: 'a' }, status })
const workload = live('apps/v1', 'Deployment', {})
const custom = (status) => live('example.com/v1', 'Widget', status)

test.each([
  ['its newest ready Pod', { live: workload, pods: [pod(10, 5), pod(20, 5)] }, 21_000],
  ['a container that has restarted since', { live: workload, pods: [pod(10, 30)] }, 31_000],
  ['nothing, if a Pod does not say', { live: workload, pods: [pod(undefined, 5)] }, Infinity],
  ['nothing, if its Pods cannot be read', { live: workload }, Infinity],
  ["an operator's condition", { live: custom({ conditions: [{ lastTransitionTime: at(7) }] }) }, 8000],
  ['nothing, if an operator gives no time', { live: custom({ phase: 'Ready' }) }, Infinity],
])('since when an object is healthy follows from %s', (_, observation, since) => {
  expect(healthySince(observation)).toBe(since)
})
