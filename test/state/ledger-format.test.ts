import { readFileSync } from 'node:fs'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { EMPTY_LEDGER, parseLedger, withRun } from '../../src/state/ledger-format.ts'

const stored = readFileSync(`${import.meta.dirname}/ledger-format-1.json`, 'utf8')

test('a ledger in format 1 opens whole', () => {
  expect(parseLedger(stored, 'here')).toEqual(JSON.parse(stored))
})

test.each([undefined, '', 'null', '{}', stored.replace('"6.1.0"', '"six"')])(
  'a damaged ledger is never taken for an empty one (%#)',
  (text) => {
    expect(() => parseLedger(text, 'here')).toThrow('The ledger in here is damaged')
  },
)

test('the history is bounded, newest first, and only its newest run can be running', () => {
  const [template] = JSON.parse(stored).runs
  fc.assert(
    fc.property(fc.array(fc.nat(600), { minLength: 1, maxLength: 40, size: 'max' }), (sizes) => {
      const runs = sizes.map((size, id) => ({
        ...template,
        id: `${id}`,
        status: 'running',
        steps: Array(size).fill(template.steps[0]),
      }))
      const ledger = runs.reduce(withRun, EMPTY_LEDGER)
      expect(ledger.runs.length).toBeLessThanOrEqual(20)
      expect(JSON.stringify(ledger, null, 1).length).toBeLessThan(1024 ** 2)
      expect(ledger.runs.filter(({ status }) => status === 'running')).toEqual([runs.at(-1)])
    }),
    { numRuns: 10 },
  )
})
