import { setTimeout } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import { claim, configMap, hook, ownedBy, secret, service, widget, widgetCrd } from '../../support/objects.ts'
import { useSharedCluster } from '../../support/scene.ts'

const newScene = useSharedCluster('copies')
const RANDOM = '{{ randAlphaNum 20 }}'
const valuesOf = async (scene, name) =>
  Object.fromEntries(
    Object.entries((await scene.get(`secret/${name}`)).data).map(([key, value]) => [key, atob(value)]),
  )
const edit = (scene, name, stringData, manager = 'kubectl-edit') =>
  scene.patch(`secret/${name}`, { stringData }, `--field-manager=${manager}`)
const inData = (name, key) => ({ ...secret(name), data: { key: btoa(key) } })
const blocked = ({ blockers }) => blockers.map(({ object }) => object.name).sort()

async function installed(helm, templates, settings = {}) {
  const scene = await newScene()
  scene.env.HELMFILE_HELM_BINARY = helm
  scene.chart('app', templates)
  scene.helmfile([{ name: 'app', ...settings }])
  await scene.plainSync()
  return scene
}

describe.concurrent.each(['helm', 'helm3'])('under %s', (helm) => {
  test("a person's edit goes only with consent, and a rollback brings it back, but not over a newer one", async () => {
    const settings = (v) => ({ ...configMap('settings', { v }), binaryData: { blob: btoa(v) } })
    const scene = await installed(helm, [
      inData('same', 'old'),
      inData('changed', 'old'),
      inData('dropped', 'old'),
      settings('1'),
    ])
    for (const name of ['same', 'changed', 'dropped']) await edit(scene, name, { key: `typed into ${name}` })
    await scene.patch('cm/settings', {
      data: { v: 'typed', added: 'typed too' },
      binaryData: { blob: '/w==' },
    })
    scene.chart('app', [
      inData('same', 'old'),
      inData('changed', 'new'),
      { ...settings('2'), data: { v: '2', added: '2' } },
    ])
    const refusal = await scene.json('apply', 1)
    expect([...new Set(blocked(refusal))]).toEqual(['changed', 'dropped', 'same', 'settings'])

    const lines = refusal.blockers.map(({ fix }) => fix.split('\n').findLast((line) => line.startsWith('- ')))
    scene.write('shipstep.yaml', `remedies:\n${lines.join('\n')}`)
    const { copies } = await scene.json('apply')
    expect(await valuesOf(scene, 'changed')).toEqual({ key: 'new' })
    expect(await scene.get('secret/dropped')).toBeUndefined()
    expect((await scene.json('status')).copies).toEqual(expect.arrayContaining(copies))
    expect(copies.map(({ of }) => of.name).sort()).toEqual(['changed', 'dropped', 'same', 'settings'])

    await edit(scene, 'same', { key: 'typed later' })
    const { stays } = await scene.json('rollback')
    expect(await Promise.all(['same', 'changed', 'dropped'].map((name) => valuesOf(scene, name)))).toEqual([
      { key: 'typed later' },
      { key: 'typed into changed' },
      { key: 'typed into dropped' },
    ])
    expect(await scene.get('cm/settings')).toMatchObject({
      data: { v: 'typed', added: 'typed too' },
      binaryData: { blob: '/w==' },
    })
    expect(stays).toContainEqual(expect.stringMatching(/key of Secret \S+\/same has been edited since/))
    expect(await valuesOf(scene, copies.find(({ of }) => of.name === 'same').name)).toEqual({
      key: 'typed into same',
    })

    // What has come back is a person's edit again.
    scene.write('shipstep.yaml', '')
    expect(blocked(await scene.json('plan', 2))).toEqual(expect.arrayContaining(['changed', 'dropped']))
  })

  test("a generated key and a controller's value are copied unasked, and what the values give is not", async () => {
    const chart = (v) => [
      secret('random', { key: RANDOM }),
      hook(secret('of-hook', { key: RANDOM })),
      secret('given', { key: 'level: {{ .Values.level }}' }),
      configMap('plain', { v, chart: '{{ .Chart.Version }}-{{ .Release.Name }}' }),
    ]
    const scene = await installed(
      helm,
      [...chart('1'), secret('renamed', { key: RANDOM }), secret('filled', { key: '' })],
      {
        values: [{ level: 'verbose' }],
      },
    )
    await edit(scene, 'filled', { key: 'from an operator' }, 'some-operator')
    const names = ['filled', 'of-hook', 'random', 'renamed']
    const before = await Promise.all(names.map((name) => valuesOf(scene, name)))
    scene.chart('app', chart('2'))
    scene.helmfile([{ name: 'app', values: [{ level: 'quiet' }] }])

    const copies = (await scene.json('apply')).copies.sort((one, other) => one.name.localeCompare(other.name))
    expect(copies.map(({ of }) => of.name)).toEqual(names)
    expect(await Promise.all(copies.map(({ name }) => valuesOf(scene, name)))).toEqual(before)
    await scene.run('rollback')
    expect(await Promise.all(names.map((name) => valuesOf(scene, name)))).toEqual(before)
  })

  test('the gate stops a new schema and an overwrite that no plan has seen', async () => {
    const group = `schema.${helm}.example.com`
    const crd = (...fields) => widgetCrd(group, { fields })
    const scene = await installed(helm, [crd('size', 'owner'), secret('s', { key: 'chart' })])
    await scene.established(`crd/widgets.${group}`)
    await scene.apply(widget(`${group}/v1`, 'w', { owner: 'precious' }))
    const typing = {
      events: ['presync'],
      command: 'kubectl',
      args: ['-n', scene.namespace, 'patch', 'secret/s', '-p', '{"stringData": {"key": "typed"}}'],
    }
    scene.helmfile([
      {
        name: 'app',
        hooks: [typing, ...scene.chartAfterPlan('app', [crd('size'), secret('s', { key: 'chart' })])],
      },
    ])

    const { blockers } = await scene.json('sync', 1)
    expect(blockers.map(({ rule }) => rule).sort()).toEqual(['crd-drops-data', 'reverts-hand-edit'])
    expect((await scene.get(`crd/widgets.${group}`)).spec.versions).toEqual(
      crd('size', 'owner').spec.versions,
    )
    expect(await valuesOf(scene, 's')).toEqual({ key: 'typed' })
  })
})

test.concurrent('`installed: false` needs consent for a claim, and the generated key comes back', async () => {
  const scene = await installed('helm', [claim('data'), secret('password', { key: RANDOM })])
  const password = await valuesOf(scene, 'password')
  scene.helmfile([{ name: 'app', installed: false }])
  expect(blocked(await scene.json('apply', 1))).toEqual(['data'])
  expect(await scene.alive('pvc')).toEqual(['data'])

  const accept = (name, environments) => ({
    do: 'accept',
    rule: 'deletes-data',
    kind: 'pvc',
    namespace: scene.namespace,
    name,
    environments,
  })
  scene.write('shipstep.yaml', { remedies: [accept('data', ['staging']), accept('other')] })
  const { sync } = await scene.json('plan', 2)
  expect(sync.unmatchedRemedies).toEqual([
    { do: 'accept', kind: 'pvc', namespace: scene.namespace, name: 'other' },
  ])
  scene.write('shipstep.yaml', { remedies: [accept('data', ['default'])] })
  await scene.run('apply')
  expect(await scene.alive('pvc')).toEqual([])

  await scene.run('rollback')
  expect(await valuesOf(scene, 'password')).toEqual(password)
})

describe.concurrent('a rollback brings back', () => {
  test('what went with its owner, and gives it to that owner again', async () => {
    const scene = await installed('helm', [service('owner'), configMap('c')])
    const owner = await scene.get('service/owner')
    await scene.applyServerSide(
      [ownedBy(inData('made', 'by an operator'), owner), ownedBy(inData('edited', 'x'), owner)],
      'operator',
    )
    await edit(scene, 'edited', { key: 'typed' })
    // An operator that is a script runs kubectl, and names the owner as the object's controller.
    const scripted = ownedBy(configMap('scripted', { page: 'x' }), owner)
    scripted.metadata.ownerReferences[0].controller = true
    await scene.kubectl('create -f -', JSON.stringify(scripted))
    // An object is told from those of the deploy by its age, which the server counts in seconds.
    await setTimeout(1100)
    scene.chart('app', [configMap('c')])
    expect((await scene.json('apply', 1)).blockers).toMatchObject([
      { message: expect.stringMatching(`owns: Secret ${scene.namespace}/edited$`) },
    ])
    expect((await scene.json('apply --accept deletes-data=owner')).copies).toHaveLength(3)
    // A STAND-IN for the garbage collector.
    await scene.kubectl('delete secret made edited --ignore-not-found')

    await scene.run('rollback')
    expect(await valuesOf(scene, 'made')).toEqual({ key: 'by an operator' })
    expect(await valuesOf(scene, 'edited')).toEqual({ key: 'typed' })
    const { uid } = (await scene.get('service/owner')).metadata
    expect((await scene.get('secret/made')).metadata.ownerReferences).toMatchObject([{ uid }])
  })

  test("what a dropped CRD's objects have owned, and leaves a newer Secret of that name alone", async () => {
    const group = 'owners.copies.example.com'
    const scene = await installed('helm', [widgetCrd(group), configMap('c')])
    await scene.established(`crd/widgets.${group}`)
    await scene.apply(widget(`${group}/v1`, 'w'))
    const owner = await scene.get(`widgets.${group}/w`)
    const owned = [{ ...inData('fixed', 'old'), immutable: true }, inData('taken', 'old')]
    await scene.applyServerSide(
      owned.map((it) => ownedBy(it, owner)),
      'operator',
    )
    await setTimeout(1100)
    scene.chart('app', [configMap('c')])
    expect((await scene.json('apply --accept deletes-data')).copies).toHaveLength(2)
    // A STAND-IN for the garbage collector.
    await scene.kubectl('delete secret fixed taken --ignore-not-found')
    await scene.apply(inData('taken', 'newer'))

    await scene.run('rollback')
    expect(await scene.get('secret/fixed')).toMatchObject({ immutable: true, data: { key: btoa('old') } })
    expect(await valuesOf(scene, 'taken')).toEqual({ key: 'newer' })
  })

  test('the edit of a Secret that was recreated, and that of a hook which the rollback runs', async () => {
    const hooked = hook(inData('hooked', 'old'), 'pre-install,pre-upgrade,pre-rollback')
    const typed = (v) => ({ ...inData('typed', v), type: `example.com/${v}` })
    const scene = await installed('helm', [typed('old'), hooked])
    await edit(scene, 'typed', { key: 'by hand' })
    await edit(scene, 'hooked', { key: 'rotated' }, 'controller')
    scene.chart('app', [typed('new'), hooked])
    const remedies = ['recreate', 'overwrite'].map((it) => ({
      do: it,
      kind: 'secret',
      namespace: scene.namespace,
      name: 'typed',
    }))
    scene.write('shipstep.yaml', { remedies })
    await scene.run('apply')
    await scene.run('rollback')
    expect(await valuesOf(scene, 'typed')).toEqual({ key: 'by hand' })
    expect(await valuesOf(scene, 'hooked')).toEqual({ key: 'rotated' })
  })
})
