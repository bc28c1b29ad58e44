import { describe, expect, test } from 'vitest'
import { Secrets } from '../../../src/objects/secrets/secrets.ts'
import { applyRules, CHANGE_RULES } from '../../../src/plan/rules/catalogue.ts'
import { answerFrom, changeSetFrom, throughArgoCd } from '../../support/plain.ts'

// Each rule has a table of its name, whose rows are a title, a change set, and what the rule says of it.
const tables = import.meta.glob('./tables/*.ts', { eager: true, import: 'default' })

const context = { kubectl: ['kubectl'], now: 0, secrets: new Secrets() }

describe.each(CHANGE_RULES)('$id', (rule) => {
  const rows = tables[`./tables/${rule.id}.ts`] ?? []

  test('has a row in which it speaks, and one in which it is silent', () => {
    expect(new Set(rows.map(([, , ...expected]) => expected.length > 0))).toEqual(new Set([true, false]))
  })

  for (const [title, scenario, ...expected] of rows)
    test(title, async () => {
      const changeSet = await changeSetFrom(scenario)
      const apply = () => applyRules([rule], changeSet, context)
      await changeSet.queries.complete(apply, answerFrom(scenario))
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

test("of an Application's objects no rule speaks of Helm, or offers another remedy than `keep`", async () => {
  // Argo CD forces its way through conflicts, and these facts are read only for a release.
  const isHelmsAlone =
    /^(apply-conflict|not-adoptable|hook-exists|atomic-adoption|fields-at-risk|release-left-behind)$/
  const findings = []
  for (const rule of CHANGE_RULES.filter(({ id }) => !isHelmsAlone.test(id)))
    for (const [, scenario] of tables[`./tables/${rule.id}.ts`]) {
      const changeSet = await changeSetFrom(throughArgoCd(scenario))
      const apply = () => applyRules([rule], changeSet, context)
      await changeSet.queries.complete(apply, answerFrom(scenario))
      findings.push(...apply())
    }
  expect(new Set(findings.map(({ rule }) => rule)).size).toBeGreaterThan(15)
  const isHelms = ({ message, fix, offers = [] }) =>
    /helm|release |module|--skip-crds|`recreate`/i.test(`${message} ${fix}`) ||
    offers.some((it) => it.do !== 'keep')
  expect(findings.filter(isHelms).map(({ rule, message, fix }) => `${rule}: ${message} ${fix}`)).toEqual([])
})
