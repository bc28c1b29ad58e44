import { deepStrictEqual } from 'node:assert'
import { cp, mkdir, readFile, writeFile } from 'node:fs/promises'
import { dirname, join, resolve } from 'node:path'
import { execa } from 'execa'
import { stringify } from 'yaml'
import { startCluster, type TestCluster } from '../src/commands/sandbox/cluster.ts'
import { sleep } from '../src/util/time.ts'
import { generatePlatform } from './generated-platform.ts'
import { type Cost, type Figure, measure, onNewCluster, race, ratio, shipstep } from './measure.ts'
import { clientFor, range } from './workload.ts'

const POD_MS = 10_000

/** One release changes, by a label that its values give to all its objects. */
export async function benchApply(): Promise<Figure[]> {
  if (!(await hasHelmDiff())) return []
  const { plan, diff, apply, plain } = await everyday(1, 5, process.env.SHIPSTEP_BENCH_PLATFORM)
  return [
    ratio('one release changed: apply --no-verify / helmfile apply', 0.9, 'wall', apply, plain),
    ratio('one release changed: plan / helmfile diff', 0.7, 'wall', plan, diff),
  ]
}

export async function benchApplyTenfold(): Promise<Figure[]> {
  if (!(await hasHelmDiff())) return []
  const { apply, plain } = await everyday(10, 1)
  return [
    ratio(
      'the same at ten times the releases: apply --no-verify / helmfile apply',
      0.5,
      'wall',
      apply,
      plain,
    ),
  ]
}

async function hasHelmDiff(): Promise<boolean> {
  const { HELM_PLUGINS } = process.env
  const isThere =
    Boolean(HELM_PLUGINS) &&
    (await onNewCluster(
      async ({ env }) =>
        !(
          await execa({ env: { ...env, HELM_PLUGINS }, reject: false })`helm diff version`
        ).failed,
    ))
  if (!isThere)
    console.error(
      '  Left out: `helmfile apply` needs helm-diff, and HELM_PLUGINS names no folder that has it.',
    )
  return isThere
}

function everyday(
  times: number,
  rounds: number,
  given?: string,
): Promise<Record<'plan' | 'diff' | 'apply' | 'plain', Cost>> {
  return onNewCluster(async (bare) => {
    const cluster = { ...bare, env: { ...bare.env, HELM_PLUGINS: process.env.HELM_PLUGINS ?? '' } }
    const cwd = join(dirname(cluster.kubeconfig), 'platform')
    await (given ? cp(resolve(given), cwd, { recursive: true }) : generatePlatform(cwd, times))
    const run = (command: string[]): Promise<Cost> => measure(cluster, command, cwd)
    console.error('  installing')
    if (given) {
      await run(['./old-state.sh'])
      await run(shipstep('sync -e prod --force-conflicts --sync-concurrency 0'))
    } else await run('helmfile -e prod sync --concurrency 2'.split(' '))

    const values = join(cwd, (given && process.env.SHIPSTEP_BENCH_VALUES) || 'charts/prod/app5/values.yaml')
    const original = (await readFile(values, 'utf8')).replace(/^\{\}\s*$/, '')
    let edits = 0
    const edit = (): Promise<void> => writeFile(values, `${original}\ncommonLabels: { edit: n${++edits} }\n`)
    const apply = shipstep('apply -e prod --no-verify -o json')
    await run(apply)
    const costs = await race(rounds, {
      plan: () => edit().then(() => run(shipstep('plan -e prod -o json'))),
      diff: () => (times > 1 ? run(['true']) : run('helmfile -e prod diff'.split(' '))),
      apply: () => run(apply),
      plain: () => edit().then(() => run('helmfile -e prod apply'.split(' '))),
    })
    const { outcome, changes } = JSON.parse(costs.apply.stdout) as {
      outcome: string
      changes: { fields: { path: string }[] }[]
    }
    deepStrictEqual(
      [outcome, changes.some(({ fields }) => fields.some(({ path }) => path.endsWith('.labels.edit')))],
      ['succeeded', true],
    )
    return costs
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
