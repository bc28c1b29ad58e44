import { expect, test } from 'vitest'
import { autoSyncOf } from '../../../src/clients/argocd/application.ts'
import { isRetryingClientSide } from '../../../src/clients/argocd/stuck.ts'
import { forbiddingWindows } from '../../../src/clients/argocd/sync-windows.ts'

const application = {
  metadata: { name: 'web' },
  spec: { destination: { server: 'https://one.example.com', namespace: 'shop' } },
}
const window = (kind, schedule, more = {}) => ({
  kind,
  schedule,
  duration: '1h30m',
  applications: ['*'],
  ...more,
})
const [OPEN, SHUT] = ['0 9 * * *', '0 7 * * *']

test.for([
  ['an active deny', [window('deny', OPEN)], true],
  ['a deny that has ended', [window('deny', SHUT)], false],
  ['a deny that allows manual syncs', [window('deny', OPEN, { manualSync: true })], false],
  ['a deny inside an allow', [window('allow', OPEN), window('deny', OPEN)], true],
  ['an allow that has ended', [window('allow', SHUT)], true],
  ['one of two allows', [window('allow', SHUT), window('allow', OPEN)], false],
  ['another time zone', [window('deny', '0 10 * * *', { timeZone: 'Europe/Berlin' })], true],
  ['another Application', [window('deny', OPEN, { applications: ['db-*'] })], false],
  ['its cluster', [window('deny', OPEN, { applications: ['db'], clusters: ['https://*'] })], true],
  ['half of an `and`', [window('deny', OPEN, { namespaces: ['db'], andOperator: true })], false],
])('sync windows: %s', ([, windows, isForbidden]) => {
  expect(forbiddingWindows(windows, application, new Date('2026-01-05T09:45:00Z')).length > 0).toBe(
    isForbidden,
  )
})

test('only an automated operation that meets "Too long" with outdated options is ended', () => {
  const retrying = (
    initiatedBy,
    syncOptions,
    message = 'ConfigMap "c" is invalid: metadata.annotations: Too long',
  ) => {
    const operation = { initiatedBy, sync: { syncOptions } }
    const spec = { ...application.spec, syncPolicy: { syncOptions: ['ServerSideApply=true'] } }
    return isRetryingClientSide({
      spec,
      operation,
      status: { operationState: { phase: 'Running', message, operation } },
    })
  }
  expect(retrying({ automated: true }, [])).toBe(true)
  expect(retrying({ username: 'admin' }, [])).toBe(false)
  expect(retrying({ automated: true }, ['ServerSideApply=true'])).toBe(false)
  expect(retrying({ automated: true }, [], 'waiting for a hook')).toBe(false)
})

test('auto-sync is off with `enabled: false`', () => {
  const of = (automated) => autoSyncOf({ spec: { syncPolicy: { automated } } })
  expect(of({})).toEqual({})
  expect(of({ enabled: true })).toEqual({ enabled: true })
  expect(of({ enabled: false, prune: true })).toBeUndefined()
})
