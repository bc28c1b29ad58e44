import { deepStrictEqual, ok } from 'node:assert'
import { mkdir, writeFile } from 'node:fs/promises'
import { dirname, join, resolve } from 'node:path'
import { execa } from 'execa'
import glob from 'fast-glob'
import pLimit from 'p-limit'
import { parseAllDocuments, stringify } from 'yaml'
import type { TestCluster } from '../src/commands/sandbox/cluster.ts'
import { findTools } from '../src/commands/sandbox/tools.ts'
import { generatePlatform, platformOf } from './generated-platform.ts'
import { type Cost, type Figure, measure, onNewCluster, race, ratio, repeat, shipstep } from './measure.ts'
import { NETWORKS, type Network, over } from './network.ts'
import { clientFor, range } from './workload.ts'

const UPGRADE = '-e prod --from 6.1.0 --force-conflicts -o json'
const MOST_TIME = { loopback: 1.8, '60 ms': 1.4 }
const MOST_MEBIBYTES = { plan: 300, up: 250 }
const MOST_WRAPPER_MEBIBYTES = 80

interface Report {
  outcome: string
  changes: unknown[]
  unchanged: number
  findings: { rule: string; message: string }[]
}
const reportOf = ({ stdout }: Cost): Report => JSON.parse(stdout) as Report

/** Puts the old version of the platform in `given`, or of a generated one, on the cluster. */
async function installOld(cluster: TestCluster, times: number, given?: string): Promise<string> {
  const folder = given ? resolve(given) : join(dirname(cluster.kubeconfig), 'platform')
  if (!given) await generatePlatform(folder, platformOf(times))
  console.error('  installing the old version')
  await execa(join(folder, 'old-state.sh'), { cwd: folder, env: cluster.env, extendEnv: false })
  return folder
}

/** An upgrade can be made only once, so each contender of each round has a cluster of its own. */
function onOldPlatform<T>(
  network: Network,
  use: (run: (command: string[]) => Promise<Cost>, cwd: string) => Promise<T>,
): Promise<T> {
  return onNewCluster(async (near) => {
    const cwd = await installOld(near, 1, process.env.SHIPSTEP_BENCH_PLATFORM)
    const cluster = await over(network, near)
    const env = { ...cluster.env, SHIPSTEP_TEST_BIN: await findTools() }
    return use((command) => measure({ ...cluster, env }, command, cwd), cwd)
  })
}

export async function benchUpgrade(): Promise<Figure[]> {
  const figures: Figure[] = []
  for (const network of NETWORKS) {
    const { up, plain, inOrder } = await repeat(3, async (timed) => ({
      up: await onOldPlatform(network, (run) =>
        timed('up', run(shipstep(`up ${UPGRADE} --sync-concurrency 0`))),
      ),
      plain: await onOldPlatform(network, async (run, cwd) =>
        timed('kubectl and helmfile sync', run(await plainUpgrade(run, cwd))),
      ),
      inOrder: await onOldPlatform(network, async (run, cwd) =>
        timed('the same in order', run(await plainUpgrade(run, cwd, '--sequential-helmfiles'))),
      ),
    }))
    deepStrictEqual(reportOf(up).outcome, 'succeeded')
    figures.push(
      ratio(
        `${network}: up --sync-concurrency 0 / kubectl for crds/ and helmfile sync`,
        MOST_TIME[network],
        'wall',
        up,
        plain,
      ),
      ratio(`${network}: up / the same with --sequential-helmfiles`, undefined, 'wall', up, inOrder),
      { measure: `${network}: MiB for up`, value: up.mebibytes, target: MOST_MEBIBYTES.up, detail: '' },
      {
        measure: `${network}: MiB for its largest wrapper`,
        value: up.wrapperMebibytes,
        target: MOST_WRAPPER_MEBIBYTES,
        detail: '',
      },
    )
  }
  return figures
}

export async function benchRehearsal(): Promise<Figure[]> {
  const { plan, rehearse, up } = await repeat(3, (timed) =>
    onOldPlatform('loopback', async (run) => ({
      plan: await timed('plan', run(shipstep(`plan ${UPGRADE}`))),
      rehearse: await timed('rehearse', run(shipstep(`rehearse ${UPGRADE} --sync-concurrency 0`))),
      up: await timed('up', run(shipstep(`up ${UPGRADE} --sync-concurrency 0`))),
    })),
  )
  deepStrictEqual(
    [plan, rehearse, up].map((cost) => reportOf(cost).outcome),
    ['planned', 'passed', 'succeeded'],
  )
  return [
    ratio('rehearse / up', 1.5, 'wall', rehearse, up),
    {
      measure: 'MiB for its plan',
      value: plan.mebibytes,
      target: MOST_MEBIBYTES.plan,
      detail: `${plan.wall.toFixed(1)} s`,
    },
  ]
}

/** The same upgrade by plain means. */
async function plainUpgrade(
  run: (command: string[]) => Promise<Cost>,
  cwd: string,
  flag = '',
): Promise<string[]> {
  const { stdout } = await run(['helmfile', '-e', 'prod', 'build'])
  const states = parseAllDocuments(stdout).map(
    (it) => it.toJS() as { releases?: { chart: string }[]; helmDefaults?: { syncArgs?: string[] } },
  )
  const charts = states.flatMap(({ releases = [] }) =>
    releases.map(({ chart }) => resolve(cwd, 'helmfile.d', chart)),
  )
  const files = charts.flatMap((chart) =>
    glob.sync(['crds/*.yaml', 'charts/*/crds/*.yaml'], { cwd: chart, absolute: true }),
  )
  const syncArgs = [
    ...(states[0]?.helmDefaults?.syncArgs ?? []),
    '--server-side=true',
    '--force-conflicts',
  ].join(' ')
  const script = `kubectl apply --server-side --force-conflicts "$@" && helmfile -e prod ${flag} sync --sync-args "$0"`
  return ['sh', '-c', script, syncArgs, ...files.map((file) => `--filename=${file}`)]
}

export async function benchTenfold(): Promise<Figure[]> {
  const planOf = (times: number, rounds: number): Promise<Cost> =>
    onNewCluster(async (cluster) => {
      const cwd = await installOld(cluster, times)
      const { plan } = await race(rounds, { plan: () => measure(cluster, shipstep(`plan ${UPGRADE}`), cwd) })
      ok(reportOf(plan).changes.length > 400 * times, 'The plan missed changes')
      return plan
    })
  const [once, tenfold] = [await planOf(1, 3), await planOf(10, 1)]
  return [
    ratio('plan time at ten times the size / at one', 11, 'wall', tenfold, once),
    ratio('plan memory at ten times the size / at one', 3, 'mebibytes', tenfold, once),
  ]
}

/** Plans a schema that drops a field which every live object sets. */
export async function benchCrdRule(cluster: TestCluster): Promise<Figure[]> {
  const cwd = join(dirname(cluster.kubeconfig), 'project')
  await mkdir(join(cwd, 'chart/templates'), { recursive: true })
  const write = (name: string, content: object): Promise<void> =>
    writeFile(join(cwd, name), stringify(content))
  await write('helmfile.yaml', { releases: [{ name: 'app', namespace: 'default', chart: './chart' }] })
  await write('chart/Chart.yaml', { apiVersion: 'v2', name: 'app', version: '1.0.0' })
  await write('chart/templates/crd.yaml', widgetCrd(['kept', 'dropped']))
  await measure(cluster, ['helmfile', 'sync'], cwd)
  await write('chart/templates/crd.yaml', widgetCrd(['kept']))

  const kube = await clientFor(cluster)
  const path = '/apis/example.com/v1/namespaces/default/widgets'
  const spec = { kept: 'x'.repeat(1000), dropped: 'y' }
  const planAfterSeeding = async (from: number, to: number): Promise<Cost> => {
    console.error(`  seeding ${to - from} objects`)
    await pLimit(8).map(range(from, to), async (index) => {
      const body = { apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: `w${index}` }, spec }
      await kube.request({ method: 'POST', path, body })
    })
    const { plan } = await race(3, { plan: () => measure(cluster, shipstep('plan -o json'), cwd) })
    const finding = reportOf(plan).findings.find(({ rule }) => rule === 'crd-drops-data')
    ok(finding?.message.replaceAll(',', '').includes(String(to)), 'The rule missed objects')
    return plan
  }
  const fewer = await planAfterSeeding(0, 5000)
  const more = await planAfterSeeding(5000, 50_000)
  return [ratio('memory of a CRD rule at 50,000 objects / at 5,000', 1.5, 'mebibytes', more, fewer)]
}

function widgetCrd(fields: string[]): object {
  const properties = Object.fromEntries(fields.map((field) => [field, { type: 'string' }]))
  const openAPIV3Schema = { type: 'object', properties: { spec: { type: 'object', properties } } }
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: 'widgets.example.com' },
    spec: {
      group: 'example.com',
      scope: 'Namespaced',
      names: { kind: 'Widget', plural: 'widgets' },
      versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema } }],
    },
  }
}
