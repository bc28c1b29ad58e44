import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { execa } from 'execa'
import { describe, expect, test } from 'vitest'
import { CLI } from '../../../src/commands/sandbox/cluster.ts'
import { claim, deployment, selecting } from '../../support/objects.ts'
import { application, configMap, configMapOf, folderOf, verdicts } from './support.ts'

async function check(cwd, args, input = '') {
  const { exitCode, stdout } = await execa('node', [CLI, 'check', ...args.split(' '), '-o', 'json'], {
    cwd,
    input,
    reject: false,
  })
  return { exitCode, ...JSON.parse(stdout) }
}
const placed = ({ findings }) => findings.map(({ severity, rule, file }) => `${severity} ${rule} ${file}`)

describe('a folder walk', () => {
  const files = {
    'app/a.yaml': configMap('a'),
    'app/kustomization.yaml': {
      resources: ['a.yaml'],
      patches: [{ path: 'patch.yaml' }],
      configMapGenerator: [{ files: ['key=input.yaml'] }],
    },
    'app/patch.yaml': 'apiVersion: v1\nkind: ConfigMap\nmetadata: {}',
    'app/input.yaml': 'apiVersion: {{ broken',
    'chart/Chart.yaml': 'apiVersion: v2\nname: web',
    'chart/templates/c.yaml': 'apiVersion: v1\n{{ if }}',
    '.vscode/tasks.json': '{\n// a comment: with, signs\n"group": { "kind": "build" },,}',
    'skaffold.yaml': 'apiVersion: skaffold/v4\nkind: Config\nmetadata: {}',
    'old/broken.yaml': 'apiVersion: v1\nkind: [',
  }

  test('skips what is not applied as it stands, and offers --exclude for a broken manifest', async () => {
    const folder = folderOf(files)
    const { exitCode, problems } = await check(folder, '.')
    expect(exitCode).toBe(1)
    expect(problems).toMatchObject([
      { file: 'old/broken.yaml', message: expect.stringContaining('--exclude') },
    ])
    for (const pattern of ['old', 'old/**', './old/', 'broken.*'])
      expect(await check(folder, `. --exclude ${pattern}`)).toMatchObject({
        exitCode: 0,
        skippedFiles: 8,
        objects: [{ name: 'a' }],
      })
  })

  test('reads a file that is named, even if it would skip it', async () => {
    expect(await check(folderOf(files), 'chart app/a.yaml chart/templates/c.yaml')).toMatchObject({
      exitCode: 1,
      problems: [{ file: 'chart/templates/c.yaml' }],
    })
  })

  test('points rendered output back to its template', async () => {
    const rendered = `---\n# Source: web/templates/c.yaml\n${JSON.stringify(configMapOf(300_000))}`
    expect(placed(await check(folderOf(files), '-', rendered))).toEqual([
      'error last-applied-too-long chart/templates/c.yaml',
    ])
  })

  test('finds an object twice only in what is applied together', async () => {
    const folder = folderOf({
      'one/a.yaml': configMap('c'),
      'one/b.yaml': configMap('c'),
      'two/a.yaml': configMap('c'),
    })
    expect(placed(await check(folder, 'one two'))).toEqual(['warning duplicate-object one/b.yaml'])
  })
})

test('--applications gives each path the options of its Application, with list elements and templatePatch', async () => {
  const plain = application({})
  const templatePatch =
    '{{- if .ssa }}\nspec: {syncPolicy: {syncOptions: [ServerSideApply=true]}}\n{{- end }}'
  const template = {
    metadata: { name: '{{.n}}' },
    spec: { source: { path: '{{.n}}' }, destination: { namespace: '{{ .n }}' } },
  }
  const generators = [{ list: { elements: [{ n: 'two', ssa: true }, { n: 'three' }] } }]
  const folder = folderOf({
    'apps/one.yaml': { ...plain, spec: { ...plain.spec, source: { path: 'one' } } },
    'apps/set.yaml': { ...plain, kind: 'ApplicationSet', spec: { generators, template, templatePatch } },
    ...Object.fromEntries(['one', 'two', 'three'].map((name) => [`${name}/c.yaml`, configMap(name)])),
  })
  const { objects } = await check(folder, '. --applications')
  expect(objects.slice(2).map(({ name, namespace, mode }) => `${name} ${namespace} ${mode}`)).toEqual([
    'one store client-side',
    'three three client-side',
    'two two server-side',
  ])
})

const annotated = (key, value) =>
  configMap('c', {}, { annotations: { [`argocd.argoproj.io/${key}`]: value } })
test.for([
  [annotated('hook', 'Presync'), ['warning argocd-typo']],
  [annotated('hook', 'PreSync, PostSync'), []],
  [annotated('sync-wave', 'first'), ['warning argocd-typo']],
  [annotated('sync-wave', '-1'), []],
  [annotated('sync-option', 'Prune=false'), ['warning argocd-typo']],
  [annotated('refresh', 'hard'), []],
  [{ ...application({}), spec: { syncOptions: [] } }, ['warning argocd-typo']],
  [{ ...configMap('c'), kind: 'Configmap' }, ['warning kind-case']],
  [{ ...configMap('c'), kind: 'Configmap', apiVersion: 'example.com/v1' }, []],
])('a typo is told from a look-alike: %j', ([object, expected]) => {
  expect(verdicts(object)).toEqual(expected)
})

test('an API counts as removed from the version that removed it, and only with --kube-version', () => {
  const object = { ...configMap('c'), apiVersion: 'batch/v1beta1', kind: 'CronJob' }
  expect([undefined, '1.24', '1.25'].map((kubeVersion) => verdicts(object, { kubeVersion }))).toEqual([
    [],
    [],
    ['error removed-api'],
  ])
})

test('--against-ref compares with Git, leaves the working tree alone, and explains a shallow clone', async () => {
  const kept = claim('kept', '1Gi', { annotations: { 'argocd.argoproj.io/sync-options': 'Prune=false' } })
  const folder = folderOf({
    'k8s/all.json': { kind: 'List', items: [deployment('web'), claim('data'), kept] },
  })
  const git = execa({ cwd: folder, env: { GIT_CONFIG_GLOBAL: '/dev/null' } })
  await git`git init`
  await git`git add .`
  await git`git -c user.name=test -c user.email=test@example.com commit -m old`
  writeFileSync(join(folder, 'k8s/all.json'), JSON.stringify(deployment('web', selecting({ app: 'new' }))))
  const state = () => ['.git/index', 'k8s/all.json'].map((file) => readFileSync(join(folder, file), 'hex'))
  const before = state()

  const report = await check(join(folder, 'k8s'), '. --against-ref HEAD')
  expect(report.exitCode).toBe(2)
  expect(placed(report)).toEqual(['warning deletes-data null', 'error invalid-object all.json'])
  expect(state()).toEqual(before)
  const { stdout } = await git({ reject: false })`node ${CLI} check k8s --against-ref HEAD -o markdown`
  expect(stdout).toMatch(/^### shipstep check.*#### Errors.*\.spec\.selector.*#### Warnings/s)

  await git`git clone --depth=1 file://${folder} shallow`
  const { error } = await check(join(folder, 'shallow'), 'k8s --against-ref=--output=made')
  expect(error.hint).toContain('shallow')
  expect(existsSync(join(folder, 'shallow/made'))).toBe(false)
})
