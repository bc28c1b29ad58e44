import fc from 'fast-check'
import { expect, test } from 'vitest'
import { ApiError, withoutValues } from '../../../src/clients/kube/api-error.ts'
import { proxyFor } from '../../../src/clients/kube/proxy.ts'
import { objectPath } from '../../../src/clients/kube/resource.ts'
import { retryDelay } from '../../../src/clients/kube/retry.ts'
import { CONFIG_MAPS } from '../../../src/objects/kinds.ts'

const refusal = (statusCode, headers = {}) => new ApiError({ path: '/' }, { statusCode, headers }, '')
const first = { count: 1, elapsedMs: 0, unauthorized: 0, serverHasReplied: true }

test('retries obey Retry-After, and end within two minutes', () => {
  fc.assert(
    fc.property(
      fc.constantFrom(429, 500, 503),
      fc.nat(200),
      fc.double({ min: 0, max: 1, noNaN: true }),
      (status, seconds, random) => {
        const attempts = { ...first }
        const next = () => retryDelay(refusal(status, { 'retry-after': `${seconds}` }), attempts, random)
        for (let delay = next(); delay !== undefined; delay = next()) {
          expect(delay).toBeGreaterThanOrEqual(seconds * 1000)
          attempts.count++
          attempts.elapsedMs += delay
        }
        expect(attempts.elapsedMs).toBeLessThanOrEqual(120_000)
      },
    ),
  )
})

test.each([400, 403, 404, 409, 422])('%i is not retried', (status) => {
  expect(retryDelay(refusal(status), first, 0)).toBeUndefined()
})

test('a refusal loses the values that it quotes', () => {
  expect(withoutValues('data.a: Invalid value: "hunter2": bad', true)).not.toContain('hunter2')
  expect(withoutValues('spec: Invalid value: {"a":"hunter2"}: field is immutable', false)).toBe(
    'spec: Invalid value: (withheld): field is immutable',
  )
})

test.each([0, 1, 2])('last-applied is withheld from any message, when it is quoted %i times', (times) => {
  let text = '{"apiVersion":"v1","data":{"a":"hunter2"}}\n'
  for (let count = 0; count < times; count++) text = JSON.stringify(text)
  expect(withoutValues(`policy forbids removing ${text}`, false)).toMatch(
    /^policy forbids removing \W*withheld\)$/,
  )
})

test.each(['', '..', 'a/b', 'a%2Fb'])('the name %j cannot reach another path', (name) => {
  expect(() => objectPath(CONFIG_MAPS, { namespace: 'a', name })).toThrow('cannot be the name')
})

test.each([
  ['https://api.example.com', '', true],
  ['https://api.example.com', 'example.com', false],
  ['https://api.example.com', 'ample.com', true],
  ['https://10.1.2.3:6443', 'other, 10.0.0.0/8', false],
  ['https://api.example.com:6443', 'api.example.com:443', true],
  ['https://127.0.0.1:6443', '', false],
])('%s with NO_PROXY=%s is proxied: %s', (server, NO_PROXY, isProxied) => {
  expect(proxyFor(new URL(server), { HTTPS_PROXY: 'proxy:3128', NO_PROXY })).toBe(
    isProxied ? 'http://proxy:3128' : undefined,
  )
})
