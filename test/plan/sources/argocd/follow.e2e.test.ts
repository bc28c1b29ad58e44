import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { controllerName, startController } from '../../../support/argocd/controller.ts'
import {
  changesBetween,
  changesIn,
  declare,
  deploying,
  expectForeseen,
  settled,
  snapshot,
} from '../../../support/argocd/differential.ts'
import { chartFiles, commit, trusting, withOptions } from '../../../support/argocd/setup.ts'
import { serveChart } from '../../../support/chart-server.ts'
import {
  annotated,
  claim,
  configMap,
  deployment,
  hook,
  job,
  kept,
  secret,
  service,
  widgetCrd,
  withImage,
} from '../../../support/objects.ts'
import { eventually, paste, useCluster } from '../../../support/scene.ts'

const newScene = useCluster()
const SERVER_SIDE = ['ServerSideApply=true']
const clone = (scene, folder = 'repository') => `--repo file://${scene.path(folder)}=${folder}`
const rulesIn = (findings) =>
  findings.map(({ rule, name, object }) => `${rule} ${name ?? object?.name}`).sort()
const install = async (scene, manifest) => {
  await declare(scene, manifest)
  await settled(scene, manifest.metadata.name)
}
const SETTINGS = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "{{ .Release.Name }}"}, "data": {
  "values": {{ toJson .Values | quote }}, "hasKind": "{{ .Capabilities.APIVersions.Has "apps/v1/Deployment" }}",
  "isUpgrade": "{{ .Release.IsUpgrade }}", "found": "{{ len (lookup "v1" "Namespace" "" "default") }}"}}`

describe.concurrent(`the plan is what ${controllerName} then does`, () => {
  let stop
  beforeAll(async () => {
    stop = await startController(await newScene('argocd'))
  })
  afterAll(() => stop?.())

  test.for([
    ['client-side', undefined],
    ['server-side', SERVER_SIDE],
  ])('with a chart from Git, %s', async ([, syncOptions]) => {
    const scene = await newScene()
    const web = deployment('web', { minReadySeconds: 5 })
    const first = [SETTINGS, web, service('web'), claim('data'), configMap('edited', { a: '1', b: '1' })]
    const files = { 'shop/prod.yaml': { file: 1, both: 'file' }, 'shop/motd.txt': 'hello' }
    const old = await commit(scene, { ...chartFiles('shop', '1.0.0', first), ...files }, undefined, 'v1')
    const helm = {
      releaseName: 'shop',
      valueFiles: ['prod.yaml', 'absent.yaml'],
      ignoreMissingValueFiles: true,
      values: 'both: inline\nreplaced: 1',
    }
    await install(scene, deploying(scene, { source: { ...old, path: 'shop', helm } }, { syncOptions }))
    await scene.patch('cm/edited', {
      metadata: { annotations: { by: 'hand' } },
      data: { a: 'hand', c: 'hand' },
    })

    const second = [
      SETTINGS,
      withImage(deployment('web'), 'app:2'),
      service('web'),
      secret('new', { key: 'not to be shown' }),
      configMap('edited', { a: '1' }),
    ]
    await commit(scene, chartFiles('shop', '4.0.0', second), undefined, 'v4')
    const parameters = [
      { name: 'list', value: 'a,b $ARGOCD_APP_NAME' },
      { name: 'text', value: '007', forceString: true },
    ]
    const more = {
      parameters,
      fileParameters: [{ name: 'motd', path: 'motd.txt' }],
      valuesObject: { both: 'object' },
    }
    const source = { ...old, path: 'shop', targetRevision: 'v4', helm: { ...helm, ...more } }
    const plan = await expectForeseen(scene, deploying(scene, { source }, { syncOptions }), {
      flags: clone(scene),
      exitCode: 2,
    })

    expect(changesIn(plan)).toMatchObject({
      'PersistentVolumeClaim data': 'delete',
      'ConfigMap edited': { '.data.a': '1', '.data.b': null },
    })
    expect(JSON.parse((await scene.get('cm/shop')).data.values)).toEqual({
      file: 1,
      both: 'object',
      list: `a,b ${scene.namespace}`,
      text: '007',
      motd: 'hello',
    })
    expect(plan.releases).toMatchObject([
      {
        application: `argocd/${scene.namespace}`,
        fromChart: '1.0.0',
        toChart: '4.0.0',
        restarts: [{ name: 'web' }],
        images: [{ to: 'app:2' }],
      },
    ])
    expect(rulesIn(plan.findings)).toEqual(['deletes-data data', 'reverts-hand-edit edited'])
    expect(plan.blockers[0].fix).toContain('Prune=false')
    expect(JSON.stringify(plan)).not.toMatch(/resource-policy|remedy `|not to be shown/)
  })

  test.for(['a Helm repository', 'an OCI registry'])(
    'with a chart from %s, and values from Git',
    async (sort, { onTestFinished }) => {
      const scene = await newScene()
      const charts = {
        ...chartFiles('one', '1.0.0', [SETTINGS, configMap('old')]),
        ...chartFiles('two', '2.0.0', [SETTINGS, configMap('new')]),
      }
      for (const [name, content] of Object.entries(charts)) scene.write(name, content)
      const isRegistry = sort.includes('OCI')
      const { host, stop } = await serveChart(scene, 'one two', { tls: isRegistry })
      onTestFinished(stop)
      if (isRegistry) {
        const repository = secret(scene.namespace, {
          type: 'helm',
          name: 'shop',
          url: host,
          enableOCI: 'true',
        })
        const labels = { 'argocd.argoproj.io/secret-type': 'repository' }
        await declare(scene, {
          ...repository,
          metadata: { name: scene.namespace, namespace: 'argocd', labels },
        })
      }
      const at = async (version, size) => {
        const { repoURL, targetRevision } = await commit(
          scene,
          { 'env/prod.yaml': { size } },
          undefined,
          `v${size}`,
        )
        const chart = {
          repoURL: isRegistry ? host : `http://${host}`,
          chart: 'shop',
          targetRevision: version,
        }
        const helm = { releaseName: 'shop', valueFiles: ['$values/env/prod.yaml'] }
        return deploying(
          scene,
          {
            sources: [
              { ...chart, helm },
              { repoURL, targetRevision, ref: 'values' },
            ],
          },
          { syncOptions: SERVER_SIDE },
        )
      }
      await install(scene, await at('1.0.0', 1))
      const plan = await expectForeseen(scene, await at('2.0.0', 2), {
        flags: clone(scene),
        env: trusting(scene),
      })
      expect(changesIn(plan)).toEqual({
        'ConfigMap old': 'delete',
        'ConfigMap new': 'create',
        'ConfigMap shop': { '.data.values': '{"size":2}' },
      })
    },
  )

  test('with a folder of manifests, and each way of protecting an object from a prune', async () => {
    const scene = await newScene()
    const crd = widgetCrd(`${scene.namespace}.example.com`)
    const dropped = {
      'k8s/a.yaml': withOptions(claim('no-prune'), 'Prune=false'),
      'k8s/b.yaml': withOptions(claim('no-delete'), 'Delete=false'),
      'k8s/c.yaml': kept(claim('helm-keeps')),
      'k8s/d.yaml': claim('pasted'),
      'k8s/e.yaml': claim('taken'),
      'k8s/deep/crd.yaml': crd,
    }
    const others = {
      'k8s/stays.yaml': configMap('stays'),
      'k8s/values.yaml': '',
      'k8s/left-out.yaml': configMap('left-out'),
    }
    const folder = { path: 'k8s', directory: { recurse: true, exclude: 'left-out.yaml' } }
    const old = await commit(scene, { ...dropped, ...others }, undefined, 'v1')
    await install(scene, deploying(scene, { source: { ...old, ...folder } }))
    await scene.kubectl(
      `annotate pvc/taken --overwrite argocd.argoproj.io/tracking-id=other:/PersistentVolumeClaim:${scene.namespace}/taken`,
    )
    const gone = Object.fromEntries(Object.keys(dropped).map((name) => [name, null]))
    const next = deploying(scene, {
      source: {
        ...(await commit(scene, { ...gone, 'k8s/deep/new.yaml': configMap('new') }, undefined, 'v2')),
        ...folder,
      },
    })

    scene.write('application.yaml', next)
    const readOnly = await scene.json(`plan --application application.yaml --read-only ${clone(scene)}`, 2)
    expect(rulesIn(readOnly.blockers)).toEqual(
      ['helm-keeps', 'no-delete', 'pasted'].map((it) => `deletes-data ${it}`),
    )
    await paste(
      scene,
      readOnly.blockers.find(({ object }) => object.name === 'pasted'),
    )
    await expectForeseen(scene, next, {
      flags: `${clone(scene)} --accept deletes-data`,
      others: [`crd/${crd.metadata.name}`],
    })
    expect(await scene.alive('pvc')).toEqual(['no-prune', 'pasted', 'taken'])
  })

  test.for([
    ['does not prune by itself', { automated: {} }, '', 'with pruning'],
    ['has Prune=false for all', { syncOptions: ['Prune=false'] }, '', undefined],
    ['waits for a confirmation', {}, 'Prune=confirm', 'confirms'],
  ])('where the Application %s', async ([, policy, options, onlyIf]) => {
    const scene = await newScene()
    const files = {
      'a.yaml': configMap('c', { v: '1' }),
      'b.yaml': withOptions(claim('data'), options || 'Validate=true'),
    }
    await install(scene, deploying(scene, { source: await commit(scene, files, undefined, 'v1') }, policy))
    const source = await commit(
      scene,
      { 'b.yaml': null, ...(!options && { 'a.yaml': configMap('c', { v: '2' }) }) },
      undefined,
      'v2',
    )
    const plan = await expectForeseen(scene, deploying(scene, { source }, policy), {
      flags: clone(scene),
      phase: options ? 'Running' : undefined,
    })
    expect(plan.findings).toMatchObject(
      onlyIf ? [{ rule: 'deletes-data', severity: 'warning', message: expect.stringContaining(onlyIf) }] : [],
    )
    expect(await scene.alive('pvc')).toEqual(['data'])
  })

  test('with hooks, a replace by force and ignored fields', async () => {
    const scene = await newScene()
    const objects = (version) => [
      withOptions(job('once', `app:${version}`), 'Force=true,Replace=true'),
      deployment('web', { replicas: 1, minReadySeconds: version }),
      hook(configMap('install-hook'), 'pre-install'),
      hook(configMap('test-hook'), 'test'),
      annotated(configMap('skipped', { v: `${version}` }), { 'helm.sh/hook': 'pre-rollback' }),
    ]
    const at = async (version) => {
      const source = await commit(
        scene,
        chartFiles('.', `${version}.0.0`, objects(version)),
        undefined,
        `v${version}`,
      )
      const ignoreDifferences = [{ group: 'apps', kind: 'Deployment', jsonPointers: ['/spec/replicas'] }]
      return deploying(
        scene,
        { source, ignoreDifferences },
        { syncOptions: ['RespectIgnoreDifferences=true'] },
      )
    }
    await install(scene, await at(1))
    await scene.patch('deployment/web', { spec: { replicas: 5 } })
    const [before, next] = [await snapshot(scene), await at(2)]
    scene.write('application.yaml', next)
    const plan = await scene.json(`plan --application application.yaml --diff ${clone(scene)}`)
    await install(scene, next)
    expect(plan.releases[0].hooks).toEqual([{ event: 'pre-sync', kind: 'ConfigMap', name: 'install-hook' }])
    expect(changesIn(plan)).toEqual({
      'Job once': 'recreate',
      'Deployment web': { '.spec.minReadySeconds': 2 },
    })
    expect(changesBetween(before, await snapshot(scene))).toEqual({
      ...changesIn(plan),
      'ConfigMap install-hook': 'recreate',
    })
  })

  test('where its sync fails on an immutable field and on the annotation limit', async () => {
    const scene = await newScene()
    const old = await commit(
      scene,
      { 'a.yaml': deployment('web'), 'b.yaml': configMap('big') },
      undefined,
      'v1',
    )
    await install(scene, deploying(scene, { source: old }))
    const files = {
      'a.yaml': { ...deployment('other'), metadata: { name: 'web' } },
      'b.yaml': configMap('big', { v: 'x'.repeat(300_000) }),
    }
    const next = deploying(
      scene,
      { source: await commit(scene, files, undefined, 'v2') },
      { retry: { limit: 0 } },
    )
    scene.write('application.yaml', next)
    for (const flag of ['--diff', '--read-only']) {
      const { blockers } = await scene.json(`plan --application application.yaml ${flag} ${clone(scene)}`, 2)
      expect(rulesIn(blockers)).toEqual(['invalid-object web', 'last-applied-too-long big'])
    }
    await declare(scene, next)
    await settled(scene, undefined, 'Failed')
    const { message } = (await scene.get(`application/${scene.namespace}`, 'argocd')).status.operationState
    expect(message).toMatch(/immutable/)
    expect(message).toMatch(/Too long/)
    const again = await scene.json(`plan --application application.yaml ${clone(scene)}`, 2)
    expect(again.findings.find(({ rule }) => rule === 'invalid-object')).toMatchObject({
      severity: 'warning',
      message: expect.stringContaining('fails with this manifest already'),
    })
  })

  test.for([
    ['and nothing else', undefined, '1'],
    ['and only what is out of sync is applied', ['ApplyOutOfSyncOnly=true'], '2'],
  ])('where an immutable field differs that it ignores, %s', async ([, syncOptions, v]) => {
    const scene = await newScene()
    const at = async (tag, size, data) => {
      const { spec, ...rest } = claim('data')
      const files = {
        'a.yaml': configMap('c', data),
        'b.yaml': { ...rest, spec: { ...spec, resources: { requests: { storage: size } } } },
      }
      const ignoreDifferences = [{ kind: 'PersistentVolumeClaim', jsonPointers: ['/spec/resources'] }]
      const source = await commit(scene, files, undefined, tag)
      return deploying(scene, { source, ignoreDifferences }, { syncOptions })
    }
    await install(scene, await at('v1', '2Gi', { v: '1' }))
    const plan = await expectForeseen(scene, await at('v2', '1Gi', { v }), { flags: clone(scene) })
    expect(plan.findings).toEqual([])
    expect(changesIn(plan)).toEqual(v === '1' ? {} : { 'ConfigMap c': { '.data.v': v } })
  })

  test('where all that is left is skipped, and a dropped object has an owner', async () => {
    const scene = await newScene()
    const files = { 'a.yaml': claim('data'), 'b.yaml': claim('owned') }
    await install(scene, deploying(scene, { source: await commit(scene, files, undefined, 'v1') }))
    await scene.kubectl('create configmap owner')
    const { uid } = (await scene.get('cm/owner')).metadata
    await scene.patch('pvc/owned', {
      metadata: { ownerReferences: [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid }] },
    })
    const skipped = annotated(configMap('skipped'), { 'argocd.argoproj.io/hook': 'Skip' })
    const source = await commit(scene, { 'a.yaml': skipped, 'b.yaml': null }, undefined, 'v2')
    const plan = await expectForeseen(scene, deploying(scene, { source }), {
      flags: clone(scene),
      exitCode: 2,
    })
    expect(rulesIn(plan.findings)).toEqual(['deletes-data data'])
  })

  test('or else a reviewed plan stops the sync, and no credential is shown', async () => {
    const scene = await newScene()
    const files = { ...chartFiles('.', '1.0.0', [SETTINGS]) }
    const helm = {
      values: 'password: first-hidden-word',
      parameters: [{ name: 'db.token', value: 'second-hidden-word' }],
    }
    const source = { ...(await commit(scene, files)), helm }
    const destination = { server: 'https://kubernetes.default.svc', namespace: `${scene.namespace}-absent` }
    const elsewhere = { source: { repoURL: 'https://bot:third-hidden-word@git.example.com/a' } }
    scene.project([
      deploying(scene, { source, destination, project: 'typo' }),
      deploying(scene, elsewhere, { name: `${scene.namespace}-far` }),
    ])
    const plan = await scene.json(`plan ${clone(scene)}`)
    expect(
      plan.findings.filter(({ rule }) => !rule.startsWith('not-')).map(({ message }) => message),
    ).toEqual([
      expect.stringContaining('It needs AppProject typo'),
      expect.stringContaining(`It needs the namespace ${destination.namespace}`),
    ])
    scene.write('plan.json', JSON.stringify(plan))
    const { blockers } = await scene.json('sync --plan plan.json', 1)
    expect(rulesIn(blockers)).toEqual([`plan-changed ${scene.namespace}`])
    expect(await scene.get(`application/${scene.namespace}`, 'argocd')).toBeUndefined()
    const { stdout } = await scene.run('plan --diff')
    expect(stdout).toContain('password: (masked)')
    expect(stdout).not.toContain('hidden-word')
  })

  test('under a helmfile, through a child Application, with `keep` and a verification', async () => {
    const scene = await newScene()
    const child = `${scene.namespace}-child`
    const declareAt = async (tag, objects) => {
      const source = { repoURL: `file://${scene.path('repository')}`, targetRevision: tag }
      const files = {
        ...chartFiles('shop', `${tag.slice(1)}.0.0`, objects),
        'apps/child.yaml': deploying(
          scene,
          { source: { ...source, path: 'shop' } },
          { name: child, automated: { prune: true, selfHeal: true } },
        ),
      }
      await commit(scene, files, undefined, tag)
      scene.project([deploying(scene, { source: { ...source, path: 'apps' } })])
    }
    // Nothing binds a claim here, and Argo CD would wait for that.
    const bind = (name) => scene.patch(`pvc/${name}`, { status: { phase: 'Bound' } }, '--subresource=status')
    await declareAt('v1', [configMap('c', { v: '1' }), claim('data'), claim('scratch')])
    await scene.helm('helm', 'install app ./app')
    await settled(scene, child)
    await Promise.all(['data', 'scratch'].map(bind))

    await declareAt('v2', [configMap('c', { v: '2' })])
    const others = [`application/${child}`]
    const before = await snapshot(scene, others)
    const blocked = await scene.run(`sync ${clone(scene)}`, 1)
    expect(blocked.stdout).toContain(
      `Application argocd/${child} no longer has it, so Argo CD deletes this volume claim`,
    )
    expect(blocked.stdout).toContain("The gate does not see Argo CD's requests")
    expect((await scene.get(`application/${scene.namespace}`, 'argocd')).spec.source.targetRevision).toBe(
      'v1',
    )

    scene.module('1.0.0', `remedies: [{ do: 'keep', kind: 'pvc', namespace, name: 'data' }]`)
    const flags = `--from 0.1.0 --accept deletes-data=scratch ${clone(scene)}`
    const plan = await scene.json(`plan --diff ${flags}`)
    scene.write('plan.json', JSON.stringify(plan))
    const run = await scene.json(`up --plan plan.json --verify --settle 1s ${flags}`)
    const { 'PersistentVolumeClaim data': protection, ...made } = changesBetween(
      before,
      await snapshot(scene, others),
    )
    expect(made).toEqual(changesIn(plan))
    expect(Object.values(protection)).toContain('Prune=false')
    expect(run.health.map(({ name, status }) => [name, status]).sort()).toEqual([
      [scene.namespace, 'healthy'],
      [child, 'healthy'],
    ])
    expect(run.changes.map(({ name }) => name)).toEqual([scene.namespace])
    expect((await scene.json(`rollback --dry-run ${clone(scene)}`)).stays.join()).toContain(
      'What Argo CD has pruned',
    )
  })

  test('when a release drops the Application', async () => {
    const scene = await newScene()
    const [child, crd] = [`${scene.namespace}-child`, widgetCrd(`${scene.namespace}.example.com`)]
    const repoURL = `file://${scene.path('repository')}`
    const ofChild = (name, path, syncOptions) =>
      deploying(scene, { source: { repoURL, targetRevision: 'v1', path } }, { name, syncOptions })
    const files = {
      'top/a.yaml': withOptions(claim('no-prune'), 'Prune=false'),
      'top/b.yaml': withOptions(claim('no-delete'), 'Delete=false'),
      'top/c.yaml': kept(claim('helm-keeps')),
      'top/d.yaml': crd,
      'top/e.yaml': ofChild(child, 'child'),
      'top/f.yaml': ofChild(`${child}2`, 'safe', ['Delete=false']),
      'child/a.yaml': configMap('of-child'),
      'child/b.yaml': claim('remedied'),
      'safe/a.yaml': claim('safe'),
    }
    scene.project([
      deploying(scene, { source: { ...(await commit(scene, files, undefined, 'v1')), path: 'top' } }),
    ])
    await scene.helm('helm', 'install app ./app')
    for (const name of [scene.namespace, child, `${child}2`]) await settled(scene, name)
    const others = [`application/${child}`, `application/${child}2`, `crd/${crd.metadata.name}`]
    const before = await snapshot(scene, others)

    scene.chart('app', [])
    scene.module('1.0.0', `remedies: [{ do: 'keep', kind: 'pvc', namespace, name: 'remedied' }]`)
    const plan = await scene.json('plan --diff --from 0.1.0', 2)
    expect(plan.blockers).toMatchObject([
      {
        object: { kind: 'Application', name: scene.namespace },
        message: expect.stringMatching(/delete [^,]*no-prune \(1Gi\)$/),
      },
    ])
    await scene.run(`up --from 0.1.0 --accept deletes-data=${scene.namespace}`)
    await eventually(async () => changesBetween(before, await snapshot(scene, others))).toEqual({
      ...changesIn(plan),
      'PersistentVolumeClaim remedied': {
        '.metadata.annotations.argocd.argoproj.io/sync-options': 'Delete=false',
      },
    })
    expect(await scene.alive('pvc')).toEqual(['helm-keeps', 'no-delete', 'remedied', 'safe'])
  })

  test('or else it says that it has not followed an Application, and why', async () => {
    const scene = await newScene()
    const repoURL = `file://${scene.path('repository')}`
    const named = (name, source, rest = {}) =>
      deploying(
        scene,
        { source: { repoURL, targetRevision: 'v1', ...source }, ...rest },
        { name: `${scene.namespace}-${name}` },
      )
    const nested = [1, 2, 3, 4, 5, 6].map((level) => [
      `level${level - 1}/app.yaml`,
      named(`level${level}`, { path: `level${level}` }),
    ])
    const random = '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c{{ randNumeric 9 }}"}}'
    await commit(
      scene,
      {
        ...Object.fromEntries(nested),
        ...chartFiles('random', '1.0.0', [random, claim('data')]),
        'overlay/kustomization.yaml': {},
      },
      undefined,
      'v1',
    )
    await declare(scene, {
      ...named('random', { path: 'random' }),
      spec: { ...named('random', { path: 'random' }).spec, syncPolicy: {} },
    })
    await eventually(
      async () =>
        (await scene.get(`application/${scene.namespace}-random`, 'argocd')).status?.resources?.length,
    ).toBe(2)
    const declared = [
      named('random', { path: 'random' }),
      named('kustomize', { path: 'overlay' }),
      named('far', { path: 'random' }, { destination: { server: 'https://far.example.com' } }),
      named('unmapped', { repoURL: 'https://git.example.com/other.git' }),
      { ...named('set', {}), kind: 'ApplicationSet', spec: { template: {} } },
      nested[0][1],
    ]
    for (const [index, manifest] of declared.entries()) scene.write(`apps/${index}.yaml`, manifest)
    const { findings, releases } = await scene.json(
      `plan --application apps --detailed-exitcode ${clone(scene)}`,
      4,
    )
    const reasons = findings
      .filter(({ rule }) => rule === 'not-followed')
      .map(({ name, message }) => [name.slice(scene.namespace.length + 1), message])
    expect(Object.fromEntries(reasons)).toEqual({
      random: expect.stringMatching(
        /does not give the objects in its status.resources.*It prunes by itself, and holds 1 volume claim$/,
      ),
      kustomize: expect.stringContaining('Kustomize'),
      far: expect.stringContaining('another cluster, https://far.example.com'),
      unmapped: expect.stringContaining('no clone of https://git.example.com/other.git'),
      set: expect.stringMatching(/ApplicationSet. It does not prune by itself/),
      level6: expect.stringContaining('more than 5 Applications deep'),
    })
    expect(releases).toHaveLength(5)
  })

  test('for a pull request in the current checkout, whatever the account may do', async () => {
    const scene = await newScene()
    const source = {
      ...(await commit(scene, { 'k8s/a.yaml': configMap('c', { v: '1' }), 'k8s/b.yaml': claim('data') })),
      path: 'k8s',
    }
    await install(scene, deploying(scene, { source }))
    const git = (args) => scene.program('git', ['-C', 'repository', ...args.split(' ')])
    await git(`remote add origin ${source.repoURL}`)
    await git('checkout -b proposal')
    await commit(scene, {
      'app.yaml': deploying(scene, { source: { ...source, targetRevision: 'refs/heads/main' } }),
      'k8s/a.yaml': configMap('c', { v: '2' }),
      'k8s/b.yaml': null,
    })
    const planAs = async (user, rules, exitCode, env = {}, flags = '') => {
      const everywhere = [{ apiGroups: ['argoproj.io'], resources: ['applications'], verbs: ['get'] }]
      const KUBECONFIG = scene.kubeconfig(user, {
        user: { token: await scene.userWith(user, { everywhere, here: rules }) },
      })
      return (
        await scene.run(`plan --application app.yaml ${flags}`.trim(), exitCode, {
          cwd: scene.path('repository'),
          env: { KUBECONFIG, ...env },
        })
      ).stdout
    }
    const reading = [{ apiGroups: ['', 'apps', 'batch'], resources: ['*'], verbs: ['get', 'list'] }]
    const [elsewhere, proposed, blind] = await Promise.all([
      planAs('local', reading, 0),
      planAs('ci', reading, 2, { GITHUB_BASE_REF: 'main' }, '-o markdown --diff'),
      planAs('blind', [], 0, { GITHUB_BASE_REF: 'main' }),
    ])
    expect(elsewhere).toContain(
      'this checkout differs from the branch that it deploys, in k8s/a.yaml, k8s/b.yaml',
    )
    for (const words of ['Blocker [deletes-data]', 'this user may not send its dry run', '+ .data.v: "2"'])
      expect(proposed).toContain(words)
    expect(blind).toMatch(/not-followed.*forbidden.*holds 1 volume claim/s)
  })
})
