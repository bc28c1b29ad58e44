import { deepStrictEqual } from 'node:assert'
import { once } from 'node:events'
import { type AddressInfo, connect, createServer } from 'node:net'
import { pipeline } from 'node:stream'
import { withPinnedEnv } from '../src/clients/kube/child-env.ts'
import { pinContext } from '../src/clients/kube/pin.ts'
import type { TestCluster } from '../src/commands/sandbox/cluster.ts'
import { LAST_APPLIED } from '../src/objects/object.ts'
import { DEFAULT_CONCURRENCY } from '../src/state/session.ts'
import { type Cost, type Figure, measure, race, ratio, shipstep } from './measure.ts'
import { namesIn, seedWorkload } from './scan.ts'
import { configMap, large, range, seed } from './workload.ts'

const LARGE = '--kind cm --threshold 90Ki -o json'

export async function benchFix(cluster: TestCluster): Promise<Figure[]> {
  await seedWorkload(cluster)
  const names = namesIn(await measure(cluster, shipstep(`scan ${LARGE}`)))
  deepStrictEqual(names.length, 200)
  const onLargeObjects = async (run: () => Promise<Cost>): Promise<Cost> => {
    await cluster.kubectl('delete configmaps -A -l size=large --wait=false'.split(' '))
    await seed(
      cluster,
      names.map((name) => Number(name.slice(3))),
      large,
    )
    const cost = await run()
    deepStrictEqual(namesIn(await measure(cluster, shipstep(`scan ${LARGE}`))), [])
    return cost
  }
  const fix = shipstep(`fix ${LARGE}`)
  const costs = await race(3, {
    fix: () => onLargeObjects(() => measure(cluster, fix)),
    kubectl: () =>
      onLargeObjects(() =>
        measure(cluster, `kubectl annotate configmaps -A -l size=large ${LAST_APPLIED}-`.split(' ')),
      ),
  })
  deepStrictEqual(namesIn(costs.fix), names)
  const connections = { open: 0, peak: 0 }
  await onLargeObjects(() => countingConnections(cluster, fix, connections))
  return [
    ratio('fix of 200 large objects / kubectl annotate', 0.6, 'wall', costs.fix, costs.kubectl),
    {
      measure: 'open connections of that fix',
      value: connections.peak,
      target: DEFAULT_CONCURRENCY + 2,
      detail: `concurrency ${DEFAULT_CONCURRENCY}`,
    },
  ]
}

export async function benchMemory(cluster: TestCluster): Promise<Figure[]> {
  await seed(cluster, range(0, 1000), (index) => configMap(index, 250 * 1024, true))
  const cost = await measure(cluster, shipstep('fix -o json'))
  deepStrictEqual(namesIn(cost).length, 1000)
  return [
    {
      measure: 'MiB for fix of 1,000 objects of 250 KiB',
      value: cost.mebibytes,
      target: 400,
      detail: `one run, of ${cost.wall.toFixed(0)} s`,
    },
  ]
}

async function countingConnections(
  cluster: TestCluster,
  command: string[],
  count: { open: number; peak: number },
): Promise<Cost> {
  const context = await pinContext(cluster, {})
  const port = Number(new URL(context.cluster.server).port)
  const relay = createServer((socket) => {
    count.peak = Math.max(count.peak, ++count.open)
    pipeline(socket, connect(port, '127.0.0.1'), socket, () => count.open--)
  })
  await once(relay.listen(0, '127.0.0.1'), 'listening')
  context.cluster.server = `https://127.0.0.1:${(relay.address() as AddressInfo).port}`
  return withPinnedEnv(context, {}, ({ KUBECONFIG }) =>
    measure(cluster, [...command, `--kubeconfig=${KUBECONFIG}`]),
  ).finally(() => relay.close())
}
