import { setImmediate } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { Throttle } from '../../../src/clients/kube/throttle.ts'

/** How many of 100 reads are under way at once, at most. */
async function peakOf(throttle) {
  let [open, peak] = [0, 0]
  const read = async () => {
    peak = Math.max(peak, ++open)
    await setImmediate()
    open--
  }
  await Promise.all(Array.from({ length: 100 }, () => throttle.run(read)))
  return peak
}

test('reads are limited only after a 429, and until enough have succeeded again', async () => {
  const throttle = new Throttle()
  expect(await peakOf(throttle)).toBe(100)
  throttle.slowDown()
  expect(await peakOf(throttle)).toBe(4)
  throttle.speedUp()
  expect(await peakOf(throttle)).toBe(5)
  for (let count = 0; count < 64; count++) throttle.speedUp()
  expect(await peakOf(throttle)).toBe(100)
})
