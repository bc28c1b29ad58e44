import { expect, test } from 'vitest'
import { planRestoration } from '../../../../../src/plan/sources/helm/rollback/restoration.ts'
import { configMap } from '../../../../support/objects.ts'

const id = { group: '', kind: 'ConfigMap', namespace: 'n', name: 'c' }
const [BEFORE, DEPLOYED, AFTER] = ['2020', '2021', '2022'].map((year) => `${year}-01-01T00:00:00Z`)

const copy = (data, origin = {}) => ({
  namespace: 'n',
  name: 'copy',
  values: new Map(Object.entries(data).map(([key, text]) => [key, btoa(text)])),
  origin: { createdAt: BEFORE, editors: { a: 'kubectl-edit' }, binaryKeys: [], ...origin },
})

function restore(copies, live) {
  const standing = { live, deployed: [configMap('c', { a: 'chart' })], deployedAt: DEPLOYED }
  const { patches, stays, blank } = planRestoration(id, copies, standing)
  return { patches: Object.fromEntries(patches), stays, isCreated: blank !== undefined }
}

const deployed = configMap('c', { a: 'chart' })

test('an edit comes back under its editor, and the last of several counts', () => {
  const copies = [copy({ a: 'first' }), copy({ a: 'second' }, { editors: { a: 'k9s' } })]
  expect(restore(copies, deployed)).toEqual({
    patches: { k9s: { data: { a: 'second' } } },
    stays: [],
    isCreated: false,
  })
})

test.for([
  ['has been edited since', configMap('c', { a: 'newer' })],
  ['has been edited since', configMap('c', {})],
  ['is immutable', { ...deployed, immutable: true }],
])('a key that %s is left as it is, and the copy is named', ([why, live]) => {
  expect(restore([copy({ a: 'edit' })], live)).toMatchObject({
    patches: {},
    stays: [`The key a of ConfigMap n/c ${why}, so its old value stays in Secret n/copy.`],
  })
})

test('an owner is given only to an object that has just what was copied', () => {
  const copies = [copy({ a: 'old' }, { deleted: {}, owners: [{ name: 'owner' }] })]
  const ownersOf = (data) => planRestoration(id, copies, { live: configMap('c', data), deployed: [] }).owners
  expect([{ a: 'old' }, { a: 'newer' }, { b: 'own' }].map(ownersOf)).toEqual([
    [{ name: 'owner' }],
    undefined,
    undefined,
  ])
})

test('a deleted object comes back with all its keys, unless the deploy itself had made it', () => {
  const whole = (createdAt) => copy({ a: 'edit', b: 'made' }, { deleted: {}, createdAt })
  expect(restore([whole(BEFORE)], undefined)).toEqual({
    patches: { 'kubectl-edit': { data: { a: 'edit' } }, helm: { data: { b: 'made' } } },
    stays: [],
    isCreated: true,
  })
  expect(restore([whole(AFTER)], undefined)).toEqual({ patches: {}, stays: [], isCreated: false })
})
