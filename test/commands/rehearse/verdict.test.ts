import { expect, test } from 'vitest'
import { judgeRehearsal } from '../../../src/commands/rehearse/verdict.ts'
import { causeChain, ProgramError, ShipstepError, TimedOutError } from '../../../src/util/errors.ts'

const NOTHING_SEEN = {
  gaps: [],
  withheld: [],
  conversions: [],
  refusedPods: [],
  skippedWebhooks: [],
  aggregated: [],
  hasControllers: true,
}
const ofProgram = (output) => new ProgramError('helmfile failed', undefined, { output })

test.each([
  ['a step that throws "not ready"', new Error('The database is not ready'), 'failed'],
  ['a step that speaks of a conversion webhook', new Error('no conversion webhook'), 'failed'],
  ['a wait of shipstep', new TimedOutError('Gave up'), 'inconclusive'],
  ['a wait of Helm', ofProgram('Error: context deadline exceeded'), 'inconclusive'],
  ['a conversion that Helm needed', ofProgram('conversion webhook for Widget failed'), 'inconclusive'],
  ['any other failure of Helm', ofProgram('Error: invalid value'), 'failed'],
])('%s gives the right verdict', (_, cause, outcome) => {
  const failures = causeChain(new ShipstepError('Step a failed', undefined, { cause }))
  expect(judgeRehearsal({ ...NOTHING_SEEN, failures }).outcome).toBe(outcome)
})
