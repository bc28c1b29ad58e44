import fc from 'fast-check'
import { expect, test } from 'vitest'
import { HEALTH_STATUSES } from '../../../src/objects/status.ts'
import { widget } from '../../support/objects.ts'
import { ago, judged } from '../observations.ts'

/** Each is written `Type=Status/Reason@generation`. */
const conditions = (...texts: string[]) => ({
  conditions: texts.map((text) => {
    const [, type, status, reason, observedGeneration] = /^(.+)=(\w+)(?:\/(\w+))?(?:@(\d))?$/.exec(text)
    return { type, status, reason, observedGeneration }
  }),
})
const history = (...types: string[]) => ({
  conditions: types.map((type, index) => ({ type, status: 'True', lastTransitionTime: ago(100 - index) })),
})

test.each([
  ['a negative condition', 'progressing', { observedGeneration: 2, ...conditions('NotReady=True/Timeout') }],
  [
    'a negative condition that is false',
    'healthy',
    conditions('Ready=True', 'Degraded=False', 'Failed=False'),
  ],
  ['an invalid spec beside good conditions', 'failed', conditions('Available=True', 'InvalidSpec=True')],
  ['a missed deadline', 'failed', conditions('Available=True', 'Progressing=False/ProgressDeadlineExceeded')],
  ['a rollout that has merely ended', 'healthy', conditions('Available=True', 'Progressing=False/Done')],
  ['a failure of the generation before', 'healthy', conditions('Ready=True@2', 'Failed=True@1')],
  ['a failure that a later success follows', 'healthy', history('Error', 'Ready')],
  ['a failure that follows a success', 'failed', history('Ready', 'Error')],
  ['a condition of its own that has failed', 'unknown', conditions('Published=False/ApplyFailed')],
  ['the same beside Ready', 'healthy', conditions('Ready=True', 'Published=False/ApplyFailed')],
  ['a feature that is off', 'unknown', conditions('MetricsReady=False/Disabled', 'HasErrors=False/NoError')],
  ['a failed backup', 'unknown', conditions('BackupFailed=True', 'LastBackupDone=False/UploadFailed')],
  ['a parent that refuses it', 'progressing', { parents: [conditions('Accepted=False/NotAllowed@2')] }],
  ['a parent that has yet to look', 'progressing', { parents: [conditions('Accepted=True@1')] }],
  [
    'a former parent',
    'healthy',
    { parents: [conditions('Accepted=False@1'), conditions('Accepted=True@2')] },
  ],
  [
    'a broken listener',
    'progressing',
    { ...conditions('Programmed=True@2'), listeners: [conditions('ResolvedRefs=False@2')] },
  ],
  [
    'a failure in its history',
    'healthy',
    { ...conditions('Ready=True'), history: [conditions('Failed=True')] },
  ],
  ['a failed phase', 'failed', { phase: 'Failed' }],
  ['a failed state in capitals', 'failed', { state: 'ERROR' }],
  ['a status named for its kind', 'failed', { WidgetStatus: 'UpdateFailed' }],
  ['a failed phase of the generation before', 'progressing', { observedGeneration: 1, phase: 'Failed' }],
  ['a phase that is only a guess', 'unknown', { phase: 'Waiting', lastRunStatus: 'Failed' }],
  ['a paused phase', 'not-rolled-out', { phase: 'Paused', ...conditions('Healthy=False') }],
  ['a paused reconciliation', 'not-rolled-out', conditions('Ready=True', 'Synced=False/ReconcilePaused')],
  ['a hibernation', 'not-rolled-out', conditions('Ready=False', 'example.com/hibernation=True')],
  ['a pause that is over', 'progressing', conditions('Paused=False', 'Ready=False/NotPaused')],
  [
    'a suspended spec',
    'not-rolled-out',
    { observedGeneration: 1, ...conditions('Ready=False') },
    { suspend: true },
  ],
  [
    'a condition that its operator has not renewed',
    'unknown',
    { observedGeneration: 2, ...conditions('Ready=True@1') },
  ],
])('%s is %s', (_, expected, status, spec = {}) => {
  expect(judged(widget('example.com/v1', 'w', spec), status).status).toBe(expected)
})

test("a message is cut off where it quotes a container's output", () => {
  const status = { conditions: [{ type: 'Ready', status: 'False', message: 'Container failed with: a\nb' }] }
  expect(judged(widget('example.com/v1', 'w'), status).details).toEqual(['Container failed with: (withheld)'])
})

test('without a status subresource, an older generation means nothing', () => {
  const metadata = { name: 'w', managedFields: [{ fieldsV1: { 'f:status': {} } }] }
  expect(judged({ ...widget('example.com/v1', 'w'), metadata }, conditions('Ready=True@1')).status).toBe(
    'healthy',
  )
})

test.each([
  ['routine', 'unknown', false, 5],
  ['long', 'progressing', false, 90],
  ['first', 'progressing', true, 5],
])('a %s reconciliation is %s', (_, expected, isDeployed, seconds) => {
  const since = (it) => ({ ...it, lastTransitionTime: ago(seconds) })
  const status = { conditions: conditions('Ready=Unknown', 'Reconciling=True').conditions.map(since) }
  expect(judged(widget('example.com/v1', 'w'), status, { isDeployed }).status).toBe(expected)
})

test('any status at all gives a verdict, and a summary that quotes no sentence of it', () => {
  const key = fc.constantFrom(
    'conditions',
    'phase',
    'state',
    'type',
    'status',
    'reason',
    'message',
    'parents',
  )
  const values = [fc.constantFrom('Ready', 'Failed', 'True', 'False', 'Paused', 'a secret', null, true, 1)]
  fc.assert(
    fc.property(fc.anything({ key, values, maxDepth: 4 }), (status) => {
      const health = judged(widget('example.com/v1', 'w'), status)
      expect(HEALTH_STATUSES).toContain(health.status)
      expect(health.summary).not.toContain('secret')
    }),
    { numRuns: 1000 },
  )
})
