import { deepStrictEqual, ok } from 'node:assert'
import { mkdir, writeFile } from 'node:fs/promises'
import { dirname, join, resolve } from 'node:path'
import { execa } from 'execa'
import pLimit from 'p-limit'
import { stringify } from 'yaml'
import type { TestCluster } from '../src/sandbox/cluster.ts'
import { findTools } from '../src/sandbox/tools.ts'
import { generatePlatform } from './generated-platform.ts'
import { type Cost, type Figure, measure, onNewCluster, race, ratio, repeat, shipstep } from './measure.ts'
import { clientFor, range } from './workload.ts'

const PLAIN = 'helmfile -e prod sync --concurrency 1'.split(' ')
const UPGRADE = '-e prod --from 6.1.0 --force-conflicts -o json'
const MOST_MEBIBYTES = 300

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
  if (!given) await generatePlatform(folder, times)
  console.error('  installing the old version')
  await execa(join(folder, 'old-state.sh'), { cwd: folder, env: cluster.env, extendEnv: false })
  return folder
}

/** An upgrade can be made only once, so each round has a cluster of its own. */
export async function benchPlatform(): Promise<Figure[]> {
  const SHIPSTEP_TEST_BIN = await findTools()
  const costs = await repeat(3, (timed) =>
    onNewCluster(async (cluster) => {
      const cwd = await installOld(cluster, 1, process.env.SHIPSTEP_BENCH_PLATFORM)
      const run = (name: string, command: string[]): Promise<Cost> =>
        timed(name, measure({ ...cluster, env: { ...cluster.env, SHIPSTEP_TEST_BIN } }, command, cwd))
      return {
        plan: await run('plan', shipstep(`plan ${UPGRADE}`)),
        rehearse: await run('rehearse', shipstep(`rehearse ${UPGRADE}`)),
        up: await run('up', shipstep(`up ${UPGRADE}`)),
        // Afterwards, since plain helmfile cannot make an upgrade that needs new crds/.
        plain: await run('helmfile sync', PLAIN),
        sequential: await run('helmfile sync, file by file', [...PLAIN, '--sequential-helmfiles']),
        unchanged: await run('plan with no change', shipstep('plan -e prod -o json')),
      }
    }),
  )
  const { plan, rehearse, up, plain, sequential, unchanged } = costs
  deepStrictEqual(
    [plan, rehearse, up].map((cost) => reportOf(cost).outcome),
    ['planned', 'passed', 'succeeded'],
  )
  console.error(`  ${reportOf(plan).changes.length} changes, and then ${reportOf(unchanged).changes.length}`)
  const against = (name: string, baseline: Cost): Figure[] => [
    ratio(`plan / ${name}`, 0.6, 'wall', plan, baseline),
    ratio(`up / ${name}`, 1.5, 'wall', up, baseline),
    ratio(`plan with no change / ${name}`, 0.4, 'wall', unchanged, baseline),
  ]
  return [
    ...against('helmfile sync', plain),
    ...against('helmfile sync --sequential-helmfiles', sequential),
    ratio('rehearse / up', 1.5, 'wall', rehearse, up),
    { measure: 'MiB for plan', value: plan.mebibytes, target: MOST_MEBIBYTES, detail: '' },
    { measure: 'MiB for up', value: up.mebibytes, target: MOST_MEBIBYTES, detail: '' },
  ]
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
