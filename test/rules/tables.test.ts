import { describe, expect, test } from 'vitest'
import { applyRules, CHANGE_RULES } from '../../src/rules/catalogue.ts'
import { answerFrom, changeSetFrom } from '../support/plain.ts'

// Each rule has a table of its name, whose rows are a title, a change set, and what the rule says of it.
const tables = import.meta.glob('./tables/*.ts', { eager: true, import: 'default' })

describe.each(CHANGE_RULES)('$id', (rule) => {
  const rows = tables[`./tables/${rule.id}.ts`] ?? []

  test('has a row in which it speaks, and one in which it is silent', () => {
    expect(new Set(rows.map(([, , ...expected]) => expected.length > 0))).toEqual(new Set([true, false]))
  })

  for (const [title, scenario, ...expected] of rows)
    test(title, async () => {
      const changeSet = await changeSetFrom(scenario)
      const apply = () => applyRules([rule], changeSet, { kubectl: ['kubectl'], now: 0 })
      await changeSet.survey.complete(apply, answerFrom(scenario))
      expect(
        apply().map(({ severity, object, message, offers = [] }) => ({
          severity,
          name: object?.name,
          says: message,
          offers: offers.map((offer) => offer.do),
        })),
      ).toEqual(expected.map((it) => ({ ...it, says: expect.stringContaining(it.says) })))
    })
})
