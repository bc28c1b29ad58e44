import { readFileSync } from 'node:fs'
import { mkdir, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { execa } from 'execa'
import { stringify } from 'yaml'
import { startCluster, type TestCluster } from '../src/commands/sandbox/cluster.ts'
import { findTools } from '../src/commands/sandbox/tools.ts'
import { LAST_APPLIED } from '../src/objects/object.ts'
import { serveChart } from '../test/support/chart-server.ts'
import { editorOf, hasHelmDiff, withHelmDiff } from './apply.ts'
import { CHANGED_RELEASE, EDITED_VALUES, generatePlatform, writeHelmfiles } from './generated-platform.ts'
import { type Cost, type Figure, measure, onNewCluster, race, ratio, shipstep } from './measure.ts'
import { behind, over } from './network.ts'
import { large, range, seed, small, text } from './workload.ts'

// Every other command at 60 ms, each beside what a user would run in its place. These figures have no targets.

interface Size {
  name: string
  releases: number[]
  /** How many components of four objects an Application has. */
  components: number
  /** How many ConfigMaps there are to scan, and how many of those to fix. */
  configMaps: [number, number]
  rounds: number
}

const SIZES: Size[] = [
  { name: 'small', releases: [5, 9, 10], components: 3, configMaps: [50, 3], rounds: 3 },
  { name: 'large', releases: range(0, 22), components: 100, configMaps: [5000, 100], rounds: 1 },
]

type Run = (command: string[]) => Promise<Cost>
type Contender = () => Promise<Cost>
type Compare = (name: string, ours: Contender, theirs: Contender) => Promise<void>

interface Stage {
  size: Size
  cwd: string
  near: TestCluster
  run: Run
  compare: Compare
}

const sh = (script: string): string[] => ['sh', '-ec', script]
const helmfile = (args: string): string[] => `helmfile -e prod ${args}`.split(' ')

export async function benchWide(): Promise<Figure[]> {
  if (!(await hasHelmDiff())) return []
  const figures: Figure[] = []
  for (const size of SIZES) {
    const report = (name: string, ours: Cost, theirs: Cost): void =>
      void figures.push(ratio(`60 ms, ${size.name}: ${name}`, undefined, 'wall', ours, theirs))
    const compare: Compare = async (name, ours, theirs) => {
      console.error(`  ${name}`)
      const costs = await race(size.rounds, { ours, theirs })
      report(name, costs.ours, costs.theirs)
    }
    const plain = await onPlatform(size, ({ run }) => run(helmfile('apply')))
    await onPlatform(size, async (platform) => {
      const stage = { ...platform, size, compare }
      report(
        'first install: apply --no-verify / helmfile apply',
        await stage.run(shipstep('apply -e prod --no-verify')),
        plain,
      )
      await compareOnPlatform(stage)
      await compareRemoteCharts(stage)
    })
    await onNewCluster(async (near) => {
      const stage = { ...(await stageOn(near)), size, compare }
      await compareApplication(stage)
      await compareRepairs(stage)
    })
  }
  return figures
}

async function stageOn(near: TestCluster): Promise<Omit<Stage, 'size' | 'compare'>> {
  const cwd = join(dirname(near.kubeconfig), 'project')
  await mkdir(cwd)
  const far = withHelmDiff(await over('60 ms', near))
  const env = { ...far.env, SHIPSTEP_TEST_BIN: await findTools() }
  return { cwd, near, run: (command) => measure({ ...far, env }, command, cwd) }
}

async function onPlatform<T>(
  size: Size,
  use: (stage: Omit<Stage, 'size' | 'compare'>) => Promise<T>,
): Promise<T> {
  const near = await startCluster({ controllers: true })
  try {
    const stage = await stageOn(near)
    await generatePlatform(stage.cwd, size.releases)
    return await use(stage)
  } finally {
    await near.stop()
  }
}

async function compareOnPlatform({ size, cwd, near, run, compare }: Stage): Promise<void> {
  const edit = await editorOf(join(cwd, EDITED_VALUES))
  const of =
    (command: string[]): Contender =>
    () =>
      run(command)
  const deployChange = (): Promise<unknown> =>
    edit().then(() => measure(near, shipstep('apply -e prod --no-verify'), cwd))
  const rollouts = size.releases.map((it) => `kubectl -n app${it} rollout status deployment`).join('\n')
  await measure(near, shipstep('verify -e prod --settle 0'), cwd)
  await compare(
    'verify --settle 0 / kubectl rollout status',
    of(shipstep('verify -e prod --settle 0')),
    of(sh(rollouts)),
  )
  await compare(
    'rollback --no-verify / helm rollback',
    () => deployChange().then(of(shipstep('rollback --no-verify'))),
    () => deployChange().then(of(['helm', 'rollback', CHANGED_RELEASE, '-n', CHANGED_RELEASE])),
  )
  await compare('status / helm list -A', of(shipstep('status')), of(['helm', 'list', '-A']))
  await edit()
  await compare(
    'plan --read-only / helmfile diff',
    of(shipstep('plan -e prod --read-only')),
    of(helmfile('diff')),
  )
  await compare('check / helmfile template', of(shipstep('check -e prod')), of(helmfile('template')))
  await compare('rehearse / helmfile sync', of(shipstep('rehearse -e prod')), of(helmfile('sync')))
}

/** The same releases, with their charts in a repository, and in a STAND-IN for an OCI registry, both as far away. */
async function compareRemoteCharts({ size, cwd, near, run, compare }: Stage): Promise<void> {
  const scene = {
    helm: (helm: string, args: string) => execa(helm, args.split(' '), { cwd, env: near.env }),
    path: (name: string) => join(cwd, name),
    read: (name: string) => readFileSync(join(cwd, name), 'utf8'),
  }
  const server = await serveChart(scene, size.releases.map((it) => `charts/prod/app${it}`).join(' '))
  const host = await behind('60 ms', server.host)
  const sources = {
    repository: { repositories: [{ name: 'far', url: `http://${host}` }], prefix: 'far', fields: {} },
    OCI: { repositories: [], prefix: `oci://${host}`, fields: { plainHttp: true } },
  }
  const edit = await editorOf(join(cwd, EDITED_VALUES))
  const afterEdit =
    (command: string[]): Contender =>
    () =>
      edit().then(() => run(command))
  const apply = shipstep('apply -e prod --no-verify')
  for (const [name, { repositories, prefix, fields }] of Object.entries(sources)) {
    await writeHelmfiles(
      cwd,
      size.releases,
      (app) => ({ chart: `${prefix}/${app}`, version: '2.0.0', ...fields }),
      { repositories },
    )
    await run(apply)
    await compare(
      `${name} charts: plan / helmfile diff`,
      afterEdit(shipstep('plan -e prod')),
      afterEdit(helmfile('diff')),
    )
    await compare(
      `${name} charts: apply --no-verify / helmfile apply`,
      afterEdit(apply),
      afterEdit(helmfile('apply')),
    )
  }
  server.stop()
}

async function compareApplication({ size, cwd, near, run, compare }: Stage): Promise<void> {
  await generatePlatform(cwd, [5])
  const chart = 'charts/prod/app5'
  await writeFile(
    join(cwd, chart, 'values.yaml'),
    stringify({ settings: range(0, size.components).map(() => text(4000)) }),
  )
  const repoURL = 'https://git.example.com/platform.git'
  const application = {
    apiVersion: 'argoproj.io/v1alpha1',
    kind: 'Application',
    metadata: { name: 'app', namespace: 'default' },
    spec: {
      project: 'default',
      source: {
        repoURL,
        path: chart,
        targetRevision: 'main',
        helm: { valuesObject: { commonLabels: { edit: 'new' } } },
      },
      destination: { server: 'https://kubernetes.default.svc', namespace: 'default' },
    },
  }
  await writeFile(join(cwd, 'application.yaml'), stringify(application))
  await near.kubectl(['apply', '-f', '-'], JSON.stringify(APPLICATION_CRD))
  const commit =
    'git init -qb main && git add . && git -c user.name=bench -c user.email=bench@example.com commit -qm charts'
  await measure(near, sh(`${commit}\nhelm template app ${chart} | kubectl apply -f -`), cwd)
  await compare(
    'plan --application / helm template and kubectl diff',
    () => run(shipstep(`plan --application application.yaml --repo ${repoURL}=.`)),
    // kubectl exits 1 for a difference.
    () => run(sh(`helm template app ${chart} --set commonLabels.edit=new | kubectl diff -f - || [ $? = 1 ]`)),
  )
}

async function compareRepairs({ size, near, run, compare }: Stage): Promise<void> {
  const [all, oversized] = size.configMaps
  await seed(near, range(oversized, all), small)
  const withOversized =
    (command: string[]): Contender =>
    async () => {
      await near.kubectl('delete configmaps -A -l size=large --wait=false'.split(' '))
      await seed(near, range(0, oversized), large)
      return run(command)
    }
  await compare(
    'scan / kubectl get',
    withOversized(shipstep('scan --threshold 90Ki')),
    withOversized(sh('kubectl get configmaps,crds -A -o json >/dev/null')),
  )
  await compare(
    'fix / kubectl annotate',
    withOversized(shipstep('fix --threshold 90Ki')),
    withOversized(`kubectl annotate configmaps -A -l size=large ${LAST_APPLIED}-`.split(' ')),
  )
}

const APPLICATION_CRD = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'applications.argoproj.io' },
  spec: {
    group: 'argoproj.io',
    scope: 'Namespaced',
    names: { kind: 'Application', plural: 'applications' },
    versions: [
      {
        name: 'v1alpha1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
}
