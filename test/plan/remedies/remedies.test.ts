import { expect, test } from 'vitest'
import { fieldPath } from '../../../src/objects/fields/field-path.ts'
import { judge } from '../../../src/plan/judge.ts'
import { isBlocker } from '../../../src/plan/model/finding.ts'
import { rollbackRemedyChooser, unmatchedRemedies } from '../../../src/plan/remedies/catalogue.ts'
import { CHANGE_RULES } from '../../../src/plan/rules/catalogue.ts'
import { claim, configMap, deployment, hook, service, widget, widgetCrd } from '../../support/objects.ts'
import { changeSetFrom, upgrade } from '../../support/plain.ts'

const refused = (object, more = {}) => {
  const refusal = { reason: 'immutable', message: '', atFault: ['spec.selector'], fields: [] }
  return upgrade([object], [object], { facts: { [object.metadata.name]: { refusal, ...more } } })
}
const conflicts = [{ manager: 'm', paths: [fieldPath('spec', 'replicas')] }]
const crd = (...versions) => widgetCrd('example.com', { versions })
const moving = { releases: { old: { was: [claim('data')] }, heir: { is: [claim('data')] } } }
const storedVersion = { 'widgets.example.com': { refusal: { reason: 'stored-version', message: 'v1' } } }

async function judged(scenario, options) {
  const context = { kubectl: [], now: 0 }
  const { remedies, findings } = judge(await changeSetFrom(scenario), {
    rules: CHANGE_RULES,
    context,
    ...options,
  })
  return { remedies, blockers: findings.filter(isBlocker).map(({ rule }) => rule) }
}

/** As `do kind namespace/name`. */
const declaring = (...texts) =>
  texts.map((text) => {
    const [name, namespace, kind, remedy] = /^(\S+) (\S+) (?:(\S+)\/)?(\S+)$/.exec(text).slice(1).reverse()
    return { do: remedy, kind, namespace, name, version: '1.0.0' }
  })

test.each([
  ['none is declared', upgrade([claim('data')], []), [], [], ['deletes-data']],
  ['keep covers a loss', upgrade([claim('data')], []), ['keep PersistentVolumeClaim n/data'], ['keep'], []],
  ['keep needs no finding', upgrade([configMap('c')], []), ['keep configmap n/c'], ['keep'], []],
  [
    'keep is idle where nothing goes',
    upgrade([configMap('c')], [configMap('c')]),
    ['keep configmap n/c'],
    [],
    [],
  ],
  [
    'keep cannot stop a hook',
    upgrade([claim('data')], [hook(claim('data'))]),
    ['keep persistentvolumeclaim n/data'],
    [],
    ['deletes-data'],
  ],
  [
    'a remedy hits no namesake',
    upgrade([claim('data')], []),
    ['keep persistentvolumeclaim data', 'keep configmap n/data'],
    [],
    ['deletes-data'],
  ],
  [
    'the best offer wins',
    moving,
    ['keep persistentvolumeclaim n/data', 'adopt persistentvolumeclaim n/data'],
    ['adopt'],
    [],
  ],
  [
    'recreate covers an immutable field',
    refused(deployment('d')),
    ['recreate deployment n/d'],
    ['recreate'],
    [],
  ],
  [
    'recreate is not for a claim',
    refused(claim('data')),
    ['recreate persistentvolumeclaim n/data'],
    [],
    ['invalid-object'],
  ],
  [
    'two run in their order',
    refused(deployment('d'), { conflicts }),
    ['recreate deployment n/d', 'overwrite deployment n/d'],
    ['overwrite', 'recreate'],
    [],
  ],
  [
    'migrate-storage covers a stored version',
    upgrade([crd('v1')], [crd('v2')], { facts: storedVersion }),
    ['migrate-storage crd widgets.example.com'],
    ['migrate-storage'],
    [],
  ],
  [
    'repair-record covers an unserved kind',
    upgrade([widget('example.com/v1', 'w')], [widget('example.com/v2', 'w')], { crds: [crd('v2')] }),
    ['repair-record release n/app'],
    ['repair-record'],
    [],
  ],
])('%s', async (_, scenario, texts, due, blockers) => {
  const declared = declaring(...texts)
  const result = await judged(scenario, { declared })
  expect(result.remedies.map((it) => it.do)).toEqual(due)
  expect(result.blockers).toEqual(blockers)
  expect(unmatchedRemedies(declared, result.remedies)).toHaveLength(texts.length - due.length)
})

test.each([
  ['recreates what is safe', deployment('d'), [], ['recreate']],
  ['leaves a load balancer to a person', service('s', { type: 'LoadBalancer' }), [], []],
  [
    'unless the upgrade has recreated it',
    service('s', { type: 'LoadBalancer' }),
    ['/Service/n/s'],
    ['recreate'],
  ],
])('a rollback %s', async (_, object, recreated, due) => {
  const { remedies } = await judged(refused(object), {
    declared: [],
    choose: rollbackRemedyChooser({ recreated }),
  })
  expect(remedies.map((it) => it.do)).toEqual(due)
})
