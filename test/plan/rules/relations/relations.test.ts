import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Secrets } from '../../../../src/objects/secrets/secrets.ts'
import { applyRules, CHANGE_RULES } from '../../../../src/plan/rules/catalogue.ts'
import {
  annotated,
  budget,
  claim,
  coreObject,
  deployment,
  gateway,
  httpRoute,
  ingress,
  labelled,
  listening,
  networkPolicy,
  onClaim,
  resource,
  serviceTo,
  withImage,
  withPod,
} from '../../../support/objects.ts'
import { answerFrom, changeSetFrom, upgrade } from '../../../support/plain.ts'

const RELATIONS =
  /^(service-loses|abandons|network-policy|loses-(route|cloud)|selector-loses|blocks-|broken-)/
const rules = CHANGE_RULES.filter(({ id }) => RELATIONS.test(id))
const context = { kubectl: ['kubectl'], now: 0, secrets: new Secrets() }

async function judged(scenario) {
  const changeSet = await changeSetFrom(scenario)
  const reads = []
  const apply = () => applyRules(rules, changeSet, context)
  await changeSet.queries.complete(apply, (pending) => {
    reads.push(...pending.objects, ...pending.searches)
    return answerFrom(scenario)(pending)
  })
  return { findings: apply(), reads }
}

/** An app in which each relation may or may not hold. */
const apps = fc
  .record({
    port: fc.constantFrom('http', 'main'),
    target: fc.constantFrom('http', 8080, 80),
    allowed: fc.constantFrom('http', 8080, 80),
    host: fc.constantFrom('a.example.com', 'b.example.com'),
    account: fc.constantFrom('old', 'new'),
    team: fc.constantFrom('a', 'b'),
    replicas: fc.integer({ min: 1, max: 2 }),
    isMounted: fc.boolean(),
    byGateway: fc.boolean(),
  })
  .map((it) => {
    const web = withPod(listening(deployment('web', { replicas: it.replicas }), { [it.port]: 8080 }), {
      serviceAccountName: it.account,
    })
    return [
      it.isMounted ? onClaim(web, 'files') : web,
      claim('files'),
      labelled(serviceTo('web', it.target), { team: it.team }),
      networkPolicy('rules', [{ ports: [{ port: it.allowed }] }]),
      gateway('edge'),
      it.byGateway ? httpRoute('door', it.host) : ingress('door', { [`${it.host}/`]: 'web' }),
      annotated(coreObject('ServiceAccount', it.account), { 'iam.gke.io/gcp-service-account': 'reader' }),
      resource('example.com/v1', 'ServiceMonitor', 'watch', { selector: { matchLabels: { team: 'a' } } }),
      budget('guard', { minAvailable: 1 }),
    ]
  })

test('a new image loses no relation and reads nothing, whatever was broken before', () =>
  fc.assert(
    fc.asyncProperty(apps, async ([web, ...rest]) => {
      expect(await judged(upgrade([web, ...rest], [withImage(web, 'app:2'), ...rest]))).toEqual({
        findings: [],
        reads: [],
      })
    }),
    { numRuns: 30 },
  ))

test('no spec of a custom resource makes a rule throw', () => {
  const key = fc.constantFrom(
    'selector',
    'podSelector',
    'matchLabels',
    'matchExpressions',
    'template',
    'spec',
    'containers',
    'volumes',
    'parentRefs',
    'rules',
    'name',
    'values',
  )
  const specs = fc.anything({ key, maxDepth: 4, maxKeys: 3, values: [fc.constantFrom(null, 'web', 1, true)] })
  const kinds = fc.constantFrom(
    ['example.com/v1', 'PodMonitor'],
    ['gateway.networking.k8s.io/v1', 'HTTPRoute'],
  )
  return fc.assert(
    fc.asyncProperty(apps, apps, kinds, specs, specs, async (was, is, [apiVersion, kind], ...specs) => {
      const [old, next] = specs.slice(0, 2).map((spec) => resource(apiVersion, kind, 'odd', spec))
      await expect(judged(upgrade([...was, old], [...is, next]))).resolves.toHaveProperty('findings')
    }),
  )
})

test('the losses are the same in any order of the objects, and when the cluster shows nothing else', () =>
  fc.assert(
    fc.asyncProperty(apps, apps, async (was, is) => {
      const said = async (scenario) =>
        (await judged(scenario)).findings.map(({ rule, message }) => `${rule} ${message}`).sort()
      const hidden = [...was, ...is].map(({ kind }) => kind)
      expect(await said(upgrade(was.toReversed(), is.toReversed(), { hidden }))).toEqual(
        await said(upgrade(was, is)),
      )
    }),
    { numRuns: 60 },
  ))
