import { RECORD_LIMIT } from '../../../clients/helm/record-format.ts'
import { formatCount, listOf } from '../../../util/text.ts'
import { type ChangeRule, eachRelease } from '../rule.ts'

// Helm's encoder has come out up to 1.4% larger than this estimate.
const MARGIN = 1.015

export const recordTooLarge: ChangeRule = {
  id: 'record-too-large',
  check: eachRelease(({ recordSize }) => {
    if (!recordSize || recordSize.bytes * MARGIN <= RECORD_LIMIT) return undefined
    const { bytes, largest } = recordSize
    const parts = largest.map(({ part, bytes }) => `${part} (${formatCount(bytes)} bytes)`)
    return {
      severity: bytes > RECORD_LIMIT ? 'error' : 'warning',
      message: `Helm's next record of it takes about ${formatCount(bytes)} bytes, and the limit is 1 MiB (${formatCount(RECORD_LIMIT)}). Its largest parts are ${listOf(parts)}`,
      fix: 'List the files that the chart does not need in its .helmignore, or move large CRDs to a release of their own.',
    }
  }),
}
