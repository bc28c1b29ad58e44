import { deepStrictEqual, ok } from 'node:assert'
import { cp, mkdir, readFile, writeFile } from 'node:fs/promises'
import { dirname, join, resolve } from 'node:path'
import { execa } from 'execa'
import { stringify } from 'yaml'
import { startCluster, type TestCluster } from '../src/commands/sandbox/cluster.ts'
import { findTools } from '../src/commands/sandbox/tools.ts'
import { sleep } from '../src/util/time.ts'
import { EDITED_VALUES, generatePlatform, platformOf } from './generated-platform.ts'
import { type Cost, type Figure, measure, onNewCluster, race, ratio, shipstep } from './measure.ts'
import { NETWORKS, type Network, over } from './network.ts'
import { clientFor, range } from './workload.ts'

const POD_MS = 10_000

const TARGETS = {
  loopback: { apply: 0.5, plan: 0.4, idle: 0.35, tenfold: 0.15 },
  '60 ms': { apply: 0.6, plan: 0.5, idle: 0.35, tenfold: 0.15 },
}
const MOST_MEBIBYTES = 150

/** One release changes, by a label that its values give to all its objects. */
export async function benchApply(): Promise<Figure[]> {
  if (!(await hasHelmDiff())) return []
  return onInstalledPlatform(
    1,
    process.env.SHIPSTEP_BENCH_PLATFORM,
    async (network, { ours, theirs, edit }) => {
      const costs = await race(5, {
        plan: () => edit().then(() => ours('plan')),
        diff: () => theirs('diff'),
        plain: () => theirs('apply'),
        apply: () => edit().then(() => ours('apply --no-verify')),
        idle: () => ours('apply --verify'),
        plainIdle: () => theirs('apply'),
      })
      const { plan, diff, apply, plain, idle, plainIdle } = costs
      deepStrictEqual([plan, apply, idle].map(hasEdit), [true, true, false])
      const targets = TARGETS[network]
      return [
        ratio(
          `${network}, one release changed: apply --no-verify / helmfile apply`,
          targets.apply,
          'wall',
          apply,
          plain,
        ),
        ratio(`${network}, the same: plan / helmfile diff`, targets.plan, 'wall', plan, diff),
        ratio(`${network}, nothing changed: apply / helmfile apply`, targets.idle, 'wall', idle, plainIdle),
        {
          measure: `${network}: MiB for that first apply`,
          value: apply.mebibytes,
          target: MOST_MEBIBYTES,
          detail: '',
        },
      ]
    },
  )
}

export async function benchApplyTenfold(): Promise<Figure[]> {
  if (!(await hasHelmDiff())) return []
  return onInstalledPlatform(10, undefined, async (network, { ours, theirs, edit }) => {
    const { apply, plain } = await race(1, {
      apply: () => edit().then(() => ours('apply --no-verify')),
      plain: () => edit().then(() => theirs('apply')),
    })
    ok(hasEdit(apply))
    const measure = `${network}, one of 110 releases changed: apply --no-verify / helmfile apply`
    return [ratio(measure, TARGETS[network].tenfold, 'wall', apply, plain)]
  })
}

function hasEdit({ stdout }: Cost): boolean {
  const { changes } = JSON.parse(stdout) as { changes: { fields: { path: string }[] }[] }
  return changes.some(({ fields }) => fields.some(({ path }) => path.endsWith('.labels.edit')))
}

export function withHelmDiff(cluster: TestCluster): TestCluster {
  return { ...cluster, env: { ...cluster.env, HELM_PLUGINS: process.env.HELM_PLUGINS ?? '' } }
}

export async function hasHelmDiff(): Promise<boolean> {
  const isThere =
    Boolean(process.env.HELM_PLUGINS) &&
    !(await execa(join(await findTools(), 'helm'), ['diff', 'version'], { reject: false })).failed
  if (!isThere)
    console.error(
      '  Left out: `helmfile apply` needs helm-diff, and HELM_PLUGINS names no folder that has it.',
    )
  return isThere
}

let edits = 0

/** Returns a function that gives a values file new `commonLabels`. */
export async function editorOf(file: string): Promise<() => Promise<void>> {
  const original = (await readFile(file, 'utf8')).replace(/^(\{\}|commonLabels: \{ edit: .*)\s*$/m, '')
  return () => writeFile(file, `${original}\ncommonLabels: { edit: n${++edits} }\n`)
}

interface Deployers {
  ours: (args: string) => Promise<Cost>
  theirs: (command: string) => Promise<Cost>
  edit: () => Promise<void>
}

/** Installs the platform in `given`, or a generated one, and measures on it over each network. */
function onInstalledPlatform(
  times: number,
  given: string | undefined,
  use: (network: Network, deployers: Deployers) => Promise<Figure[]>,
): Promise<Figure[]> {
  const { SHIPSTEP_BENCH_VALUES: values = EDITED_VALUES, SHIPSTEP_BENCH_SELECTOR: selector } = given
    ? process.env
    : {}
  return onNewCluster(async (near) => {
    const cwd = join(dirname(near.kubeconfig), 'platform')
    await (given ? cp(resolve(given), cwd, { recursive: true }) : generatePlatform(cwd, platformOf(times)))
    console.error('  installing')
    if (given) {
      await measure(near, ['./old-state.sh'], cwd)
      await measure(near, shipstep('sync -e prod --force-conflicts --sync-concurrency 0'), cwd)
    } else await measure(near, 'helmfile -e prod sync --concurrency 2'.split(' '), cwd)

    const edit = await editorOf(join(cwd, values))
    const figures: Figure[] = []
    for (const network of NETWORKS) {
      const cluster = withHelmDiff(await over(network, near))
      const run = (command: string[], selectorFlag: string): Promise<Cost> =>
        measure(cluster, selector ? [...command, `${selectorFlag}=${selector}`] : command, cwd)
      const ours = (args: string): Promise<Cost> =>
        run(shipstep(`${args} -e prod -o json`), '--release-selector')
      await ours('apply --no-verify')
      figures.push(
        ...(await use(network, {
          ours,
          theirs: (it) => run(['helmfile', '-e', 'prod', it], '--selector'),
          edit,
        })),
      )
    }
    return figures
  })
}

/** Six releases with `wait: true`. A STAND-IN for the kubelet holds each new Pod back for ten seconds. */
export async function benchWaits(): Promise<Figure[]> {
  const cluster = await startCluster({ controllers: true })
  const cwd = join(dirname(cluster.kubeconfig), 'project')
  let version = 0
  const deploy = async (command: string[]): Promise<Cost> => {
    const image = `app:${++version}`
    await writeProject(cwd, image)
    const mends = await Promise.all(
      range(0, 6).map((index) => cluster.failPods(`${image}-app${index}`, 'NotReady')),
    )
    const [cost] = await Promise.all([
      measure(cluster, command, cwd),
      ...mends.map((mend, index) =>
        untilPodHas(cluster, `${image}-app${index}`)
          .then(() => sleep(POD_MS))
          .then(mend),
      ),
    ])
    return cost
  }
  try {
    await deploy(['helmfile', 'sync'])
    const { apply, plain } = await race(3, {
      apply: () => deploy(shipstep('apply --no-verify')),
      plain: () => deploy(['helmfile', 'sync']),
    })
    return [
      ratio(
        'six releases whose Pods take 10 s: apply --no-verify / helmfile sync',
        1.5,
        'wall',
        apply,
        plain,
      ),
    ]
  } finally {
    await cluster.stop()
  }
}

async function untilPodHas(cluster: TestCluster, image: string): Promise<void> {
  const kube = await clientFor(cluster)
  const hasIt = async (): Promise<boolean> =>
    JSON.stringify(await kube.request({ method: 'GET', path: '/api/v1/pods' })).includes(image)
  while (!(await hasIt())) await sleep(200)
}

async function writeProject(cwd: string, image: string): Promise<void> {
  await mkdir(join(cwd, 'chart/templates'), { recursive: true })
  const write = (name: string, content: object): Promise<void> =>
    writeFile(join(cwd, name), stringify(content, { aliasDuplicateObjects: false }))
  const [name, labels] = ['{{ .Release.Name }}', { app: '{{ .Release.Name }}' }]
  const template = {
    metadata: { labels },
    spec: { containers: [{ name: 'app', image: `${image}-${name}` }] },
  }
  await write('chart/Chart.yaml', { apiVersion: 'v2', name: 'app', version: '1.0.0' })
  await write('chart/templates/app.yaml', {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name },
    spec: { selector: { matchLabels: labels }, template },
  })
  const releases = range(0, 6).map((index) => ({
    name: `app${index}`,
    namespace: 'default',
    chart: './chart',
  }))
  await write('helmfile.yaml', { helmDefaults: { wait: true, skipDeps: true }, releases })
}
