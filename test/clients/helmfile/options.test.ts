import { expect, test } from 'vitest'
import { syncConcurrencyOf } from '../../../src/clients/helmfile/options.ts'

test.each([
  [{ isApply: true }, 1000, 0.25, 1],
  [{ isApply: true }, 1000, 4, 8],
  [{ isApply: true }, 1000, 256, 32],
  [{ isApply: true }, 8, 4, 0],
  [{ isApply: true, syncConcurrency: 0 }, 1000, 4, 0],
  [{}, 1000, 4, 1],
])('with %j, %i releases and %d GiB, %i are synced at once', (options, count, gibibytes, expected) => {
  expect(syncConcurrencyOf({ options, releases: Array(count) }, gibibytes * 1024 ** 3)).toBe(expected)
})
