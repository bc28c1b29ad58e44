import fc from 'fast-check'
import { expect, test } from 'vitest'
import { toObjectEvent } from '../../src/health/events.ts'

const ofPod = (reason, message) =>
  toObjectEvent({ involvedObject: { kind: 'Pod' }, metadata: {}, reason, message })

test.each([
  ['Liveness probe failed: HTTP probe failed with statuscode: 503', 'liveness', 'statuscode: 503'],
  [
    'Readiness probe failed: dial tcp 10.0.0.1:80: connect: connection refused',
    'readiness',
    'connection refused',
  ],
  ['Startup probe errored: rpc error: no such file', 'startup', undefined],
])('%s names its probe', (text, probe, message) => {
  expect(ofPod('Unhealthy', text)).toMatchObject({ probe, message })
})

test('no Event keeps what a container, a probe or a hook has written', () => {
  const frames = [
    ['Unhealthy', 'Liveness probe failed: %'],
    ['Unhealthy', 'Readiness probe failed: Get "http://10.0.0.1/": malformed HTTP response "%"'],
    ['Unhealthy', 'Readiness probe failed: Get "% connection refused'],
    ['ProbeWarning', 'Readiness probe warning: Probe terminated redirects, Response body: %'],
    ['FailedPostStartHook', 'Exec lifecycle hook failed - error: exited with 1, message: "%"'],
    ['FailedPreStopHook', '%'],
    ['Failed', 'Error: error running hook #0: exit status 1, stdout: %'],
    ['OfANewerKubelet', '%'],
  ]
  fc.assert(
    fc.property(fc.constantFrom(...frames), fc.string(), ([reason, frame], noise) => {
      const event = ofPod(reason, frame.split('%').join(`${noise}\nOUTPUT${noise}`))
      expect(JSON.stringify(event)).not.toContain('OUTPUT')
    }),
  )
})
