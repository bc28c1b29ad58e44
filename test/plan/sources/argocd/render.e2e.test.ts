import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { ChartClient } from '../../../../src/plan/sources/argocd/render/charts.ts'
import { Clones } from '../../../../src/plan/sources/argocd/render/clones.ts'
import { renderApplication } from '../../../../src/plan/sources/argocd/render/render.ts'
import { parseSources } from '../../../../src/plan/sources/argocd/spec.ts'
import { chartFiles, commit } from '../../../support/argocd/setup.ts'
import { serveChart } from '../../../support/chart-server.ts'
import { configMap } from '../../../support/objects.ts'
import { useSharedCluster } from '../../../support/scene.ts'

const newScene = useSharedCluster('render')
const REMOTE = 'https://git.example.com/team/charts.git'
const VALUES =
  '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "{{ .Release.Name }}"}, "data": {{ toJson .Values }}}'

/** With real Git and Helm. The scene's `repository`, or this `folder`, is the clone of `REMOTE`. */
async function rendered(scene, source, { folder = 'repository', isBeforePush = false, env = {} } = {}) {
  const session = {
    env: { ...scene.env, ...env },
    signal: () => new AbortController().signal,
    clones: [{ url: 'git@git.example.com:Team/charts', folder: scene.path(folder) }],
    helmfile: {},
  }
  const place = mkdtempSync(scene.path('scratch-'))
  const scratch = async () => place
  const repositories = {
    clones: new Clones(session, scratch, { isBeforePush }),
    charts: new ChartClient(session, scratch),
  }
  const sources = parseSources({ source: { repoURL: REMOTE, path: 'shop', ...source } })
  const request = {
    name: 'app',
    instanceName: 'app',
    project: 'default',
    namespace: 'n',
    kubeVersion: 'v1.34.3-eks',
    kinds: [],
    sources,
  }
  return (await renderApplication(repositories, request)).manifests.map(({ manifest }) => manifest)
}

async function commitWithSubchart(scene, sort: string, schema: string) {
  const dependencies = [{ name: 'library', version: '1.0.0', repository: 'file://../library' }]
  await commit(scene, {
    ...chartFiles('library', '1.0.0', [configMap('of-library')]),
    'library/Chart.yaml': { apiVersion: 'v2', name: 'library', version: '1.0.0' },
    'library/values.schema.json': schema,
    'shop/Chart.yaml': { apiVersion: 'v2', name: 'shop', version: '1.0.0', dependencies },
  })
  if (sort === 'fetched') return
  mkdirSync(scene.path('repository/shop/charts'))
  if (sort === 'linked') symlinkSync('../../library', scene.path('repository/shop/charts/library'))
  else await scene.program('helm', ['package', 'repository/library', '--destination=repository/shop/charts'])
  await commit(scene, {})
}

const git = (scene, folder: string, args: string) =>
  scene.program('git', [
    '-C',
    folder,
    '-c',
    'user.name=t',
    '-c',
    'user.email=t@example.com',
    ...args.split(' '),
  ])

describe.concurrent('the render of a source', () => {
  test('keeps the text of an Application as text, and reads nothing outside its repository', async () => {
    const scene = await newScene()
    const outside = scene.write('outside.yaml', { leaked: 'yes' })
    await commit(
      scene,
      { ...chartFiles('shop', '1.0.0', [VALUES]), 'top,level.yaml': { top: 'yes' } },
      undefined,
      'v1',
    )
    const parameters = [{ name: 'a', value: '$HOME$$ `id`; --set=b=1,c=2' }]
    expect(await rendered(scene, { helm: { parameters, valueFiles: ['/top,level.yaml'] } })).toMatchObject([
      { data: { a: '$ `id`; --set=b=1,c=2', top: 'yes' } },
    ])
    for (const [source, says] of [
      [{ path: '../..' }, 'leads out'],
      [{ helm: { valueFiles: ['../../../../outside.yaml'] } }, 'leads out'],
      [{ helm: { valueFiles: [outside] } }, 'does not exist'],
      [{ helm: { valueFiles: [`file://${outside}`] } }, 'is remote'],
      [{ helm: { fileParameters: [{ name: `x=${outside},y`, path: 'values.yaml' }] } }, 'has a comma'],
      [{ helm: { releaseName: '{{ env "HOME" | sha1sum }}' } }, 'release name'],
      [{ targetRevision: `--output=${outside}` }, 'has no revision'],
      [{ targetRevision: 'main~0' }, 'has no revision'],
      [{ targetRevision: 1.1 }, 'spec.source.targetRevision is not understood'],
      [{ targetRevison: 'v1' }, 'targetRevison'],
      [{ repoURL: 'https://me:token@git.example.com/other' }, 'no clone of https://git.example.com/other'],
      [{ repoURL: 's3://bucket', chart: 'shop', targetRevision: '1.0.0' }, 'Helm plugin'],
      [{ repoURL: 'registry.invalid', chart: 'shop', targetRevision: '1.*' }, 'is a range'],
      [{ targetRevision: 'v1.*' }, 'is a range'],
      [{ plugin: {} }, 'is a plugin'],
    ])
      await expect(rendered(scene, source)).rejects.toThrow(says)

    const dependencies = [{ name: 'far', version: '1.0.0', repository: 'file://../../../../far' }]
    await commit(scene, {
      'shop/Chart.yaml': { apiVersion: 'v2', name: 'shop', version: '1.0.0', dependencies },
    })
    await expect(rendered(scene, {})).rejects.toThrow('leads out')
    symlinkSync(outside, scene.path('repository/shop/linked.yaml'))
    await commit(scene, {})
    await expect(rendered(scene, {})).rejects.toThrow('the link shop/linked.yaml leads out')
  })

  test('takes a branch as it was fetched, or as it will be pushed, and leaves the clone as it is', async () => {
    const scene = await newScene()
    const at = (version) => ({
      'shop/a.yaml': `${JSON.stringify(configMap(version))}\n`,
      '.gitattributes': '*.yaml filter=mine',
    })
    await commit(scene, at('pushed'), 'upstream')
    await git(scene, '.', 'clone --no-hardlinks upstream repository')
    await git(scene, 'repository', `remote set-url origin ${REMOTE}`)
    await commit(scene, at('committed'))
    await git(scene, 'repository', 'checkout -b feature')
    await commit(scene, at('feature'))
    scene.write('repository/shop/a.yaml', configMap('edited'))
    await git(scene, 'repository', 'config filter.mine.smudge false')
    await git(scene, 'repository', 'config filter.mine.required true')
    const state = async () => (await scene.program('find', ['repository', '-printf', '%p %T@ %s\n'])).stdout
    const before = await state()

    const nameAt = async (targetRevision, isBeforePush) =>
      (await rendered(scene, { targetRevision }, { isBeforePush }))[0].metadata.name
    expect(await nameAt('main')).toBe('pushed')
    expect(await nameAt('HEAD')).toBe('pushed')
    expect(await nameAt('main', true)).toBe('committed')
    expect(await nameAt('HEAD', true)).toBe('feature')
    expect(await state()).toBe(before)

    await git(scene, 'repository', 'update-ref refs/remotes/origin/main feature')
    await git(scene, 'repository', 'symbolic-ref HEAD refs/heads/main')
    expect(await nameAt('HEAD', true)).toBe('feature')
    await git(scene, 'repository', 'remote set-head origin --delete')
    await expect(nameAt('HEAD')).rejects.toThrow("does not know which branch its remote's HEAD is")
  })

  test('says what is wrong with a folder, and reads no file that a schema names', async () => {
    const scene = await newScene()
    const outside = scene.write('outside.json', '{"required": ["absent"]}')
    await commit(scene, {
      ...chartFiles('shop', '1.0.0', [VALUES], { size: 'large' }),
      'shop/values.schema.json': JSON.stringify({ $ref: `file://${outside}` }),
      ...chartFiles('strict', '1.0.0', [VALUES], { size: 'large' }),
      'strict/values.schema.json': '{"properties": {"size": {"type": "integer"}}}',
      'overridden/.argocd-source.yaml': 'helm: [',
    })
    await git(scene, 'repository', `update-index --add --cacheinfo 160000,${'1'.repeat(40)},k8s/vendor`)
    await git(scene, 'repository', 'commit -m submodule')
    expect(await rendered(scene, {})).toMatchObject([{ data: { size: 'large' } }])
    for (const [path, says] of [
      ['strict', 'size'],
      ['overridden', 'is no YAML mapping'],
      ['k8s', 'has the submodule k8s/vendor'],
      ['k8s/vendor/base', 'has the submodule k8s/vendor'],
    ])
      await expect(rendered(scene, { path })).rejects.toThrow(says)
  })

  test.for([
    ['packed', '{"$ref": "FILE"}'],
    ['fetched', '{"$ref": "FILE"}'],
    ['linked', '{"$ref": "FILE"}'],
    ['packed', String.raw`{"\u0024ref": "FILE"}`],
    ['packed', '{"$dynamicRef": "FILE"}'],
    ['packed', '{"$schema": "FILE"}'],
  ])('reads no file that the schema of a %s subchart names, as in %s', async ([sort, schema]) => {
    const scene = await newScene()
    const outside = scene.write('outside.json', 'Helm fails if it reads this.')
    await commitWithSubchart(scene, sort, schema.replace('FILE', `file://${outside}`))
    expect(await rendered(scene, {})).toMatchObject([{ metadata: { name: 'of-library' } }])
  })

  test('validates the values of a packed subchart whose schema names no file', async () => {
    const scene = await newScene()
    const schema = { $schema: 'http://json-schema.org/draft-07/schema#', required: ['absent'] }
    await commitWithSubchart(scene, 'packed', JSON.stringify(schema))
    await expect(rendered(scene, {})).rejects.toThrow('absent')
  })

  test('needs of a partial clone only what it renders', async () => {
    const scene = await newScene()
    await commit(scene, { 'shop/a.yaml': configMap('a'), 'other/b.yaml': configMap('b') })
    const { stdout: blob } = await git(scene, 'repository', 'rev-parse HEAD:other/b.yaml')
    rmSync(scene.path(`repository/.git/objects/${blob.slice(0, 2)}/${blob.slice(2)}`))
    expect(await rendered(scene, {})).toMatchObject([{ metadata: { name: 'a' } }])
    await expect(rendered(scene, { path: 'other' })).rejects.toThrow('lacks other/b.yaml')
  })

  test("uses the user's login for a chart and a dependency, and heeds the folder's overrides", async ({
    onTestFinished,
  }) => {
    const scene = await newScene()
    scene.chart('library', [configMap('of-library')])
    const { host, stop } = await serveChart(scene, 'library', { login: 'me:secret' })
    onTestFinished(stop)
    const env = { HELM_REPOSITORY_CONFIG: scene.path('repositories.yaml') }
    const source = { repoURL: `http://${host}/`, chart: 'library', targetRevision: '1.0.0' }
    await expect(rendered(scene, source, { env })).rejects.toThrow('401')
    const list = scene.write('repositories.yaml', {
      repositories: [{ name: 'mine', url: `http://${host}`, username: 'me', password: 'secret' }],
    })
    const before = readFileSync(list, 'utf8')
    expect(await rendered(scene, source, { env })).toMatchObject([{ metadata: { name: 'of-library' } }])

    const dependencies = [{ name: 'library', version: '1.0.0', repository: `http://${host}` }]
    await commit(scene, {
      ...chartFiles('shop', '1.0.0', [VALUES]),
      'shop/Chart.yaml': { apiVersion: 'v2', name: 'shop', version: '1.0.0', dependencies },
      'shop/.argocd-source-app.yaml': {
        path: 'elsewhere',
        helm: { parameters: [{ name: 'tag', value: 'v9' }] },
      },
    })
    expect(await rendered(scene, {}, { env })).toMatchObject([
      { metadata: { name: 'of-library' } },
      { data: { tag: 'v9' } },
    ])
    expect(readFileSync(list, 'utf8')).toBe(before)
  })
})
