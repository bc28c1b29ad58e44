import { deepStrictEqual, ok } from 'node:assert'
import { mkdir, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { execa } from 'execa'
import { stringify } from 'yaml'
import { signalChild } from '../src/util/signal-process.ts'
import { type Cost, type Figure, measure, onNewCluster, shipstep } from './measure.ts'
import { range } from './workload.ts'

const [FEW, MANY] = [100, 1000]
const SECRET_VALUES = 100
const IN_A_NAMESPACE = 10
const COMMANDS = ['apply', 'apply', 'rollback']

interface Round {
  costs: Cost[]
  /** The sum of the sizes of all the versions of the ledger, which is what etcd had to store. */
  ledgerBytes: number
}

/** Small releases are installed, all changed, and rolled back. Ten times as many should cost ten times as much. */
export async function benchThousand(): Promise<Figure[]> {
  const [few, many] = [await deployTwiceAndRollBack(FEW), await deployTwiceAndRollBack(MANY)]
  const growth = (measure: string, of: (round: Round) => number, unit: string): Figure => ({
    measure: `${measure} for each release: among ${MANY} / among ${FEW}`,
    target: 1.5,
    value: of(many) / MANY / (of(few) / FEW),
    detail: `${of(many).toFixed(0)} ${unit} / ${of(few).toFixed(0)} ${unit} in all`,
  })
  const peaks = many.costs.map(({ mebibytes }) => Math.round(mebibytes))
  return [
    growth('time', ({ costs }) => costs.reduce((sum, { wall }) => sum + wall, 0), 's'),
    growth('ledger bytes written', ({ ledgerBytes }) => ledgerBytes / 1024, 'KiB'),
    {
      measure: `own memory at ${MANY} releases, MiB`,
      target: 400,
      value: Math.max(...peaks),
      detail: peaks.join(', '),
    },
  ]
}

function deployTwiceAndRollBack(count: number): Promise<Round> {
  return onNewCluster(async (cluster) => {
    const cwd = join(dirname(cluster.kubeconfig), 'project')
    const path = '/api/v1/namespaces/shipstep/configmaps?watch=1&fieldSelector=metadata.name=shipstep-ledger'
    const watch = execa('kubectl', ['get', '--raw', `${path}&resourceVersion=0&timeoutSeconds=86400`], {
      env: cluster.env,
      buffer: false,
      reject: false,
    })
    const round: Round = { costs: [], ledgerBytes: 0 }
    watch.stdout.on('data', (chunk: Buffer) => {
      round.ledgerBytes += chunk.length
    })
    try {
      for (const [index, command] of COMMANDS.entries()) {
        await writeProject(cwd, count, index + 1)
        const cost = await measure(cluster, shipstep(`${command} --settle 0`), cwd)
        console.error(
          `  ${count} releases, ${command}: ${cost.wall.toFixed(0)} s, ${cost.mebibytes.toFixed(0)} MiB`,
        )
        round.costs.push(cost)
      }
    } finally {
      signalChild(watch, 'SIGTERM')
    }
    const values = await cluster.kubectl([
      'get',
      'configmaps',
      '--all-namespaces',
      '-o',
      'jsonpath={.items[*].data.v}',
    ])
    deepStrictEqual(values.trim().split(' '), Array(count).fill('1'))
    ok(round.ledgerBytes > 10_000, 'The watch has not seen the ledger')
    return round
  })
}

async function writeProject(cwd: string, count: number, v: number): Promise<void> {
  await mkdir(join(cwd, 'chart/templates'), { recursive: true })
  const write = (name: string, content: object): Promise<void> =>
    writeFile(join(cwd, name), stringify(content))
  const secrets = range(0, SECRET_VALUES).map((index) => [
    `service${index}`,
    { password: `ref+echo://planted-secret-${index}` },
  ])
  await write('secrets.yaml', Object.fromEntries(secrets))
  await write('chart/Chart.yaml', { apiVersion: 'v2', name: 'app', version: '1.0.0' })
  await write('chart/templates/app.yaml', {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: '{{ .Release.Name }}' },
    data: { v: '{{ .Values.v }}' },
  })
  const releases = range(0, count).map((index) => ({
    name: `app${index}`,
    namespace: `team${Math.floor(index / IN_A_NAMESPACE)}`,
    chart: './chart',
    values: ['secrets.yaml', { v }],
  }))
  await write('helmfile.yaml', { helmDefaults: { skipDeps: true }, releases })
}
