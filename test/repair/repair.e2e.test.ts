import { gunzipSync } from 'node:zlib'
import { describe, expect, test } from 'vitest'
import { handOver } from '../../src/objects/fields/hand-over.ts'
import { clientSideEntries } from '../../src/objects/fields/managers.ts'
import { LAST_APPLIED } from '../../src/objects/object.ts'
import { startFaultProxy } from '../support/fault-proxy.ts'
import { configMap, deployment, LARGE, namespace, secret, widget, widgetCrd } from '../support/objects.ts'
import { eventually, fixAll, lastApplied, managers, useCluster, withoutVersion } from '../support/scene.ts'

const newScene = useCluster()

describe.concurrent('selection', () => {
  test('the threshold counts UTF-8 bytes, and an object at it gets no write', async () => {
    const scene = await newScene()
    await scene.apply([
      configMap('aa', { k: 'é'.repeat(500) }),
      configMap('bb', { k: `${'é'.repeat(500)}x` }),
    ])
    const at = await scene.get('cm/aa')
    const threshold = Buffer.byteLength(lastApplied(at))
    const { objects } = await scene.json(`scan -n ${scene.namespace} --threshold ${threshold}`, 2)
    const sizes = { lastAppliedBytes: threshold + 1, annotationBytes: threshold + 1 + LAST_APPLIED.length }
    expect(objects).toMatchObject([{ kind: 'ConfigMap', namespace: scene.namespace, name: 'bb', ...sizes }])

    const report = await scene.json(`fix -n ${scene.namespace} --threshold ${threshold}`)
    expect(report.objects).toMatchObject([{ name: 'bb', outcome: 'repaired', target: 'kubectl' }])
    expect(report.objects[0].warnings[0]).toContain('needs --server-side')
    expect(await scene.get('cm/aa')).toEqual(at)
    expect(managers(await scene.get('cm/bb'))).toEqual(['kubectl/Apply'])
  })

  test('takes labels, custom kinds and `all`, and reports a misspelt namespace', async () => {
    const scene = await newScene()
    await scene.applyServerSide(widgetCrd('kinds.example.com'), 'test')
    await scene.established('crd/widgets.kinds.example.com')
    await scene.apply([
      widget('kinds.example.com/v1', 'w'),
      deployment('d'),
      configMap('c', {}, { labels: { pick: 'me' } }),
    ])
    const names = async (flags) =>
      (await scene.json(`scan -n ${scene.namespace} --threshold 0 ${flags}`, 2)).objects
        .map(({ name }) => name)
        .sort()
    expect(await names('--kind widgets.kinds.example.com --kind deploy')).toEqual(['d', 'w'])
    expect(await names('--kind all -l pick=me')).toEqual(['c'])
    expect(await scene.json('scan -n nowhere', 1)).toMatchObject({ complete: false })
  })

  test("removes a Secret's plaintext copy, which no output or backup shows", async () => {
    const scene = await newScene()
    await scene.apply(secret('s', { password: 'hunter2' }))
    const outputs = [
      await scene.run(`scan -n ${scene.namespace} --kind secret --threshold 0 -o json`, 2),
      await scene.run(fixAll(scene, '--kind secret --manager helm --dry-run')),
      await scene.run(fixAll(scene, '--kind secret --manager helm --debug -o json')),
    ]
    const repaired = await scene.get('secret/s')
    expect(lastApplied(repaired)).toBeUndefined()
    expect(atob(repaired.data.password)).toBe('hunter2')
    const [backup] = (await scene.get('secrets', scene.state)).items
    const stored = gunzipSync(Buffer.from(Object.values(backup.data)[0], 'base64')).toString()
    expect(`${stored}${outputs.map(({ all }) => all)}`).not.toMatch(/hunter2|aHVudGVyMg/)

    await scene.run(`restore ${JSON.parse(outputs[2].stdout).runId}`)
    const restored = await scene.get('secret/s')
    expect(lastApplied(restored)).toBeUndefined()
    expect(managers(restored)).toEqual(['kubectl-client-side-apply/Update'])
  })

  test("leaves a controller's fields, and warns where the next applier is unknown", async () => {
    const scene = await newScene()
    await scene.apply(configMap('custom', { a: '1' }), '--field-manager=deploy-script')
    await scene.apply(configMap('copied', { a: '1' }), '--field-manager=kube-controller-manager')
    const { stdout } = await scene.run(fixAll(scene))
    expect(stdout).toMatch(/custom\n {2}Ownership stays client-side/)
    expect(managers(await scene.get('cm/custom'))).toEqual(['deploy-script/Update'])
    expect(managers(await scene.get('cm/copied'))).toEqual(['kube-controller-manager/Update'])
  })
})

describe.concurrent('after the next real apply', () => {
  test('kubectl prunes what its manifest dropped', async () => {
    const scene = await newScene()
    await scene.apply(configMap('c', { a: '1', b: LARGE }))
    await scene.run(`fix -n ${scene.namespace}`)
    await scene.apply(configMap('c', { a: '2' }), '--server-side')
    expect((await scene.get('cm/c')).data).toEqual({ a: '2' })
  })

  test.each([
    ['keep', 0, 'restricted'],
    ['prune', 0, undefined],
    ['fail', 1, 'restricted'],
  ])("a Namespace's label from somebody else, with --at-risk %s", async (policy, exitCode, label) => {
    const scene = await newScene()
    const enforce = 'pod-security.kubernetes.io/enforce'
    await scene.apply(
      namespace(`${scene.namespace}-x`, { pick: scene.namespace, team: 'a', [enforce]: 'restricted' }),
    )
    const next = namespace(`${scene.namespace}-x`, { pick: scene.namespace, team: 'a' })
    const flags = `--kind ns -l pick=${scene.namespace} --threshold 0 --manager helm --manifests ${scene.write('next.yaml', next)} --at-risk ${policy}`
    const planned = await scene.run(`fix ${flags} --dry-run`, exitCode * 2)
    expect(planned.stdout).toContain(`  .metadata.labels.${enforce}`)
    expect(await scene.get(`namespace/${scene.state}`)).toBeUndefined()
    expect((await scene.json(`fix ${flags}`, exitCode)).objects[0].atRisk).toEqual([
      `.metadata.labels.${enforce}`,
    ])
    expect((await scene.applyRaw(next, 'helm')).metadata.labels[enforce]).toBe(label)
  })

  test('an object that a script stripped is found and mended when asked for, and keeps no default', async () => {
    const scene = await newScene()
    await scene.apply(deployment('d', { replicas: 5 }))
    await scene.kubectl(`annotate deploy/d ${LAST_APPLIED}-`)
    await scene.run(`scan -n ${scene.namespace} --kind deploy`)
    const flags = `-n ${scene.namespace} --kind deploy --include-stripped`
    expect((await scene.json(`scan ${flags}`, 2)).objects).toMatchObject([{ name: 'd', lastAppliedBytes: 0 }])
    const next = deployment('d', { strategy: { type: 'Recreate' } })
    const { objects } = await scene.json(
      `fix ${flags} --manager helm --manifests ${scene.write('next.yaml', next)}`,
    )
    expect(objects[0].atRisk).toEqual(['.spec.replicas'])
    expect((await scene.applyRaw(next, 'helm')).spec).toMatchObject({
      replicas: 5,
      strategy: { type: 'Recreate' },
    })
    await scene.run(`scan ${flags}`)
  })

  test("an object with no managedFields loses what kubectl dropped, and keeps another's key", async () => {
    const scene = await newScene()
    await scene.apply(configMap('c', { a: '1', b: '1' }))
    await scene.patch('cm/c', { metadata: { managedFields: [{}] }, data: { foreign: '1' } })
    await scene.run(fixAll(scene, '--manager kubectl'))
    expect((await scene.applyRaw(configMap('c', { a: '2' }), 'kubectl')).data).toEqual({
      a: '2',
      foreign: '1',
    })
  })

  test('kubectl-last-applied goes with the annotation', async () => {
    const scene = await newScene()
    await scene.apply(configMap('c', { a: '1' }))
    await scene.apply(configMap('c', { a: '1' }), '--server-side')
    expect(managers(await scene.get('cm/c'))).toContain('kubectl-last-applied/Apply')
    await scene.run(fixAll(scene))
    expect(managers(await scene.get('cm/c'))).toEqual(['kubectl/Apply'])
  })

  test('an entry of another apiVersion is handed over, not lost', async () => {
    const scene = await newScene()
    await scene.applyServerSide(
      widgetCrd('versions.example.com', { versions: ['v1', 'v1beta1'], fields: ['a', 'b'] }),
      'test',
    )
    await scene.established('crd/widgets.versions.example.com')
    await scene.apply(widget('versions.example.com/v1beta1', 'w', { a: '1', b: '1' }))
    await scene.applyRaw(widget('versions.example.com/v1', 'w', { a: '1' }), 'kubectl')
    await scene.run(fixAll(scene, '--kind widgets.versions.example.com'))
    expect(
      (await scene.applyRaw(widget('versions.example.com/v1', 'w', { a: '2' }), 'kubectl')).spec,
    ).toEqual({ a: '2' })
  })
})

describe.concurrent("the hand-over gives what kubectl's own migration gives", () => {
  const sidecar = [
    { name: 'app', image: 'app:1', ports: [{ containerPort: 80 }] },
    { name: 'side', image: 'side:1' },
  ]
  const cases = {
    'a changed manifest': [configMap('o', { a: '1', b: '1' }), configMap('o', { a: '2', c: '1' })],
    'an empty manifest': [configMap('o', { a: '1' }, { labels: { l: '1' } }), configMap('o')],
    'keyed lists, a set and a status entry': [
      deployment('o', { replicas: 2 }, sidecar, { finalizers: ['example.com/f'] }),
      deployment('o'),
    ],
    'two owners of the annotation': [configMap('o', { a: '1' }), configMap('o', { a: '1' })],
  }
  const comparable = (entries) =>
    entries.map(({ time, ...entry }) => entry).sort((a, b) => a.manager.localeCompare(b.manager))

  test.each(Object.entries(cases))('%s', async (name, [before, next]) => {
    const scene = await newScene()
    await scene.apply(before)
    if (name.includes('status'))
      await scene.patch('deploy/o', { status: { replicas: 1 } }, '--subresource=status')
    if (name.includes('two owners')) {
      const [entry] = (await scene.get('cm/o')).metadata.managedFields
      const second = {
        ...entry,
        manager: 'script',
        fieldsV1: { ...entry.fieldsV1, 'f:data': { 'f:other': {} } },
      }
      await scene.patch('cm/o', { metadata: { managedFields: [entry, second] } })
    }
    const kube = await scene.client()
    const placed = { ...next, metadata: { ...next.metadata, namespace: scene.namespace } }
    const { metadata } = await kube.apply((await kube.discover()).find(next), placed, {
      manager: 'x',
      force: true,
      dryRun: true,
    })

    const flags = '--server-side --field-manager=x --force-conflicts --dry-run=server -v=9'.split(' ')
    const { stderr } = await scene.program('kubectl', [
      'apply',
      '-f',
      scene.write('next.yaml', placed),
      ...flags,
    ])
    const [patch] = JSON.parse(JSON.parse(/body=("\[\{.*managedFields.*")/.exec(stderr)[1]))
    const ours = handOver(metadata.managedFields, clientSideEntries(metadata), 'x')
    expect(comparable(ours.entries)).toEqual(comparable(patch.value))
  })
})

describe.concurrent('restore', () => {
  test('is exact, and refuses what has been applied or recreated since', async () => {
    const scene = await newScene()
    const names = ['applied', 'deleted', 'labelled', 'recreated', 'untouched']
    await scene.apply(names.map((name) => configMap(name, { a: 'é<1>' })))
    const original = await scene.get('cm/untouched')
    const { runId } = await scene.json(fixAll(scene))
    expect((await scene.json('status')).restorable).toEqual([{ runId, objects: 5 }])
    await scene.apply(configMap('applied', { a: '2' }), '--server-side')
    await scene.kubectl('delete cm deleted recreated')
    await scene.kubectl('create cm recreated')
    await scene.kubectl('label cm labelled later=yes')

    const before = await scene.snapshot()
    await scene.run(`restore ${runId} --dry-run`, 2)
    expect(await scene.snapshot()).toEqual(before)
    const { objects } = await scene.json(`restore ${runId}`, 1)
    expect(objects).toMatchObject([
      { outcome: 'refused', note: expect.stringContaining('applied') },
      { outcome: 'gone' },
      { outcome: 'restored' },
      { outcome: 'refused', note: expect.stringContaining('created again') },
      { outcome: 'restored' },
    ])
    expect(withoutVersion(await scene.get('cm/untouched'))).toEqual(withoutVersion(original))
    expect(managers(await scene.get('cm/labelled'))).toEqual([
      'kubectl-client-side-apply/Update',
      'kubectl-label/Update',
    ])
    expect((await scene.get('cm/applied')).data).toEqual({ a: '2' })
    expect((await scene.json(`restore ${runId}`, 1)).objects.at(-1).outcome).toBe('unchanged')
  })

  test("brings back every entry that was handed over: another API version's, and a step's", async () => {
    const scene = await newScene()
    const kind = 'widgets.restored.example.com'
    await scene.applyServerSide(widgetCrd('restored.example.com', { versions: ['v1', 'v1beta1'] }), 'test')
    await scene.established(`crd/${kind}`)
    await scene.apply(widget('restored.example.com/v1beta1', 'w', { a: '1' }), '--field-manager=script')
    await scene.apply(widget('restored.example.com/v1', 'w', { a: '1', b: '1' }), '--field-manager=script')
    await scene.patch(`${kind}/w`, { spec: { c: '1', d: '1' } }, '--field-manager=shipstep-step')
    const original = await scene.get(`${kind}/w`)
    const next = scene.write('next.yaml', widget('restored.example.com/v1', 'w', { a: '1', b: '1', c: '1' }))

    const { runId } = await scene.json(fixAll(scene, `--kind ${kind} --manager helm --manifests ${next}`))
    expect(managers(await scene.get(`${kind}/w`))).toEqual(['helm/Apply', 'shipstep-kept/Update'])
    await scene.run(`restore ${runId}`)
    expect(withoutVersion(await scene.get(`${kind}/w`))).toEqual(withoutVersion(original))
  })

  test('keeps ten runs, and refuses a newer format untouched', async () => {
    const scene = await newScene()
    await scene.kubectl(`create namespace ${scene.state}`)
    const backup = (run, format) => ({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: {
        name: `b-${run}`,
        labels: { 'shipstep/run': run },
        annotations: { 'shipstep/format': format },
      },
    })
    const earlier = [
      backup('0-newer', '2'),
      ...Array.from({ length: 10 }, (_, index) => backup(`1${index}`, '1')),
    ]
    await scene.applyServerSide(earlier, 'test', `-n=${scene.state}`)
    await scene.apply(configMap('c'))
    const { runId } = await scene.json(fixAll(scene))
    const kept = (await scene.json('status')).restorable.map((run) => run.runId)
    expect(kept).toEqual([runId, '19', '18', '17', '16', '15', '14', '13', '12', '11', '0-newer'])
    expect((await scene.run('restore 0-newer', 1)).stderr).toContain('in format 2')
    expect((await scene.run('restore 19', 1)).stdout).toContain('missing or damaged')
  })

  test('failed retries do not evict the backup that can still restore something', async () => {
    const scene = await newScene()
    await scene.apply([configMap('good'), configMap('bad')])
    const original = await scene.get('cm/good')
    const proxy = await startFaultProxy(scene, ({ method, url }) =>
      method === 'PATCH' && url.endsWith('/configmaps/bad') ? '403' : undefined,
    )
    const { runId } = await scene.json(fixAll(scene, proxy.flag), 1)
    for (let retry = 0; retry < 10; retry++) await scene.run(fixAll(scene, proxy.flag), 1)
    proxy.stop()
    expect((await scene.json('status')).restorable).toHaveLength(10)
    await scene.run(`restore ${runId}`)
    expect(withoutVersion(await scene.get('cm/good'))).toEqual(withoutVersion(original))
  })
})

describe.concurrent('failures', () => {
  const all = { apiGroups: ['*'], verbs: ['*'] }

  test('an object is not patched if its backup cannot be written', async () => {
    const scene = await newScene()
    await scene.apply(configMap('c'))
    const token = await scene.userWith('u', {
      everywhere: [{ ...all, resources: ['configmaps', 'leases', 'namespaces'] }],
    })
    const { objects } = await scene.json(
      fixAll(scene, `--kubeconfig ${scene.kubeconfig('u', { user: { token } })}`),
      1,
    )
    expect(objects).toMatchObject([
      { outcome: 'failed', cause: expect.stringContaining('backup could not be written') },
    ])
    expect(lastApplied(await scene.get('cm/c'))).toBeDefined()
  })

  test("one object's refusal does not stop the others, and fails the step", async () => {
    const scene = await newScene()
    await scene.apply([configMap('allowed'), configMap('refused')])
    const everywhere = [
      { ...all, resources: ['secrets', 'leases', 'namespaces'] },
      { ...all, resources: ['configmaps'], verbs: ['get', 'list', 'create'] },
      { ...all, resources: ['configmaps'], resourceNames: ['allowed', 'shipstep-ledger'] },
    ]
    const kubeconfig = scene.kubeconfig('u', { user: { token: await scene.userWith('u', { everywhere }) } })
    scene.module(
      '1.0.0',
      "pre: [{ id: 'fix', run: ({ lastApplied }) => lastApplied.fix({ namespaces: [namespace], threshold: '200Ki' }) }]",
    )
    const { stdout } = await scene.run(
      `up --from 0.1.0 --no-sync --threshold 0 --kubeconfig ${kubeconfig}`,
      1,
    )
    expect(stdout).toMatch(/Not repaired: ConfigMap t\d+\/refused\n.*forbidden/)
    expect(lastApplied(await scene.get('cm/allowed'))).toBeUndefined()
    expect(await scene.ledger()).toMatchObject({
      version: '0.1.0',
      runs: [{ steps: [{ status: 'failed' }] }],
    })
  })

  test("the real server's 403 makes a scan incomplete, and the rest is still scanned", async () => {
    const scene = await newScene()
    await scene.apply(configMap('c', { a: LARGE }))
    const token = await scene.userWith('u', { here: [{ ...all, resources: ['configmaps'] }] })
    const flags = `--kubeconfig ${scene.kubeconfig('u', { user: { token } })}`
    expect(await scene.json(`scan ${flags}`, 1)).toMatchObject({ complete: false, scanned: 0 })
    const partial = await scene.json(`scan ${flags} -n ${scene.namespace} -n default`, 1)
    expect(partial).toMatchObject({
      complete: false,
      objects: [{ name: 'c' }],
      gaps: [expect.stringContaining('in default')],
    })
  })
})

// Last and alone, since it affects discovery for all.
test('an API group that is down is reported, and does not stop the others', async () => {
  const scene = await newScene()
  await scene.apply(configMap('c'))
  const spec = {
    group: 'down.example.com',
    version: 'v1',
    groupPriorityMinimum: 1,
    versionPriority: 1,
    insecureSkipTLSVerify: true,
    service: { namespace: scene.namespace, name: 'absent' },
  }
  await scene.applyServerSide(
    {
      apiVersion: 'apiregistration.k8s.io/v1',
      kind: 'APIService',
      metadata: { name: 'v1.down.example.com' },
      spec,
    },
    'test',
  )
  await eventually(async () => (await (await scene.client()).discover()).unavailable).toHaveLength(1)
  const report = await scene.json(fixAll(scene, '--kind all'), 1)
  expect(report).toMatchObject({
    gaps: [expect.stringContaining('down.example.com/v1 is down')],
    objects: [{ name: 'c', outcome: 'repaired' }],
  })
})
