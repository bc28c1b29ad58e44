import { expect, test } from 'vitest'
import { healthLines } from '../../src/cli/output/health.ts'
import { parseDuration } from '../../src/util/units.ts'
import { CASES, PASSWORD } from '../node/cases.ts'
import { loadRecording } from '../node/recording.ts'
import { replay } from './replay.ts'

// Where Helm itself fails, no verification follows.
const VERIFIED = CASES.filter(({ name, isGood }) => isGood || !/^hook-|-helm-waits/.test(name))

test.for(VERIFIED)('a recording of the real node: $name', async (it) => {
  const { name, isGood, flags = [], says = [], omits = [] } = it
  const limit = (flag: string, usual: string) =>
    parseDuration(flags.find((it) => it.startsWith(flag))?.split('=')[1] ?? usual)
  const limits = { timeoutMs: limit('--verify-timeout', '10m'), settleMs: limit('--settle', '30s') }

  // A large platform is looked at less often.
  for (const pauseMs of [2000, 7000]) {
    const { verdict, entries, everSaid } = await replay(loadRecording(name), it, limits, pauseMs)
    const view = { isVerification: true, hasFailed: !isGood }
    const report = healthLines({ health: entries, healthGaps: [] }, view, (_, text) => text).join('\n')
    expect(verdict === 'passed', report).toBe(isGood)
    expect(everSaid).not.toContain(PASSWORD)
    for (const pattern of says) expect(report).toMatch(pattern)
    for (const pattern of omits) expect(report).not.toMatch(pattern)
  }
})
