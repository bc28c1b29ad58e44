import { deepStrictEqual } from 'node:assert'
import { join } from 'node:path'
import { pinContext } from '../src/clients/kube/pin.ts'
import type { TestCluster } from '../src/commands/sandbox/cluster.ts'
import { LAST_APPLIED } from '../src/objects/object.ts'
import { sleep } from '../src/util/time.ts'
import { type Cost, type Figure, measure, race, ratio, shipstep } from './measure.ts'
import { crd, mixed, range, seed, small } from './workload.ts'

const THRESHOLD = 128 * 1024
// The server goes on digesting its writes for a while, which would count against whoever is measured first.
const SETTLE_MS = 20_000
const JQ = `.items[].metadata | select((.annotations["${LAST_APPLIED}"] // "" | utf8bytelength) > ${THRESHOLD}) | .name`

export async function seedWorkload(cluster: TestCluster): Promise<void> {
  await seed(cluster, range(0, 10_000), mixed)
  await seed(cluster, range(0, 39), crd)
  await sleep(SETTLE_MS)
}

export function namesIn({ stdout }: Cost): string[] {
  return (JSON.parse(stdout) as { objects: { name: string }[] }).objects.map(({ name }) => name).sort()
}

export async function benchScan(cluster: TestCluster): Promise<Figure[]> {
  await seedWorkload(cluster)
  const {
    cluster: { server, 'certificate-authority': ca },
    user,
  } = await pinContext(cluster, {})
  const curl = [
    // The server pretty-prints for a client that calls itself curl.
    ...`curl --silent --show-error --fail --noproxy * --user-agent bench --cacert ${ca}`.split(' '),
    ...[
      '-H',
      `Authorization: Bearer ${user.token}`,
      '-H',
      'Accept: application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1',
    ],
    `${server}/api/v1/configmaps`,
    `${server}/apis/apiextensions.k8s.io/v1/customresourcedefinitions`,
  ]
  const throughJq = (command: string[]): string[] => ['sh', '-c', '"$@" | jq -r "$0"', JQ, ...command]
  const contender = (command: string[]) => (): Promise<Cost> => measure(cluster, command)
  const scan = contender(shipstep('scan -o json'))
  const lists = contender([...curl, '-H', 'Accept-Encoding: gzip', '-o', '/dev/null', '-o', '/dev/null'])
  const kubectl = contender(throughJq('kubectl get configmaps,crds -A -o json'.split(' ')))
  const script = join(import.meta.dirname, 'generated-client.mjs')
  const client = contender([process.execPath, script, LAST_APPLIED, `${THRESHOLD}`])
  // The server is slow for a while after kubectl's heavy list, so the order matters.
  const alone = await race(9, { scan, curl: lists })
  const scanFirst = await race(3, { kubectl, scan, curl: lists })
  const costs = await race(3, { client, kubectl, curl: lists, scan })
  for (const { stdout } of [costs.client, costs.kubectl, await measure(cluster, throughJq(curl))])
    deepStrictEqual(stdout.split('\n').sort(), namesIn(costs.scan))
  console.error(`  all found the same ${namesIn(costs.scan).length} objects`)
  return [
    ratio('scan time / curl of the same lists, in turn', 1.5, 'wall', alone.scan, alone.curl),
    ratio('the same, in the order kubectl, scan, curl', 1.5, 'wall', scanFirst.scan, scanFirst.curl),
    ratio('the same, in the order kubectl, curl, scan', 1.5, 'wall', costs.scan, costs.curl),
    ratio('scan time / kubectl get | jq', 0.1, 'wall', costs.scan, costs.kubectl),
    ratio('scan CPU / generated client', 0.25, 'cpu', costs.scan, costs.client),
    ratio('scan memory / generated client', 0.15, 'mebibytes', costs.scan, costs.client),
  ]
}

/** Only the workload's small ConfigMaps, since ten times its large ones would not fit in etcd. */
export async function benchScale(cluster: TestCluster): Promise<Figure[]> {
  const scanAfterSeeding = async (from: number, to: number): Promise<Cost> => {
    await seed(cluster, range(from, to), small)
    await sleep(SETTLE_MS)
    const { scan } = await race(7, { scan: () => measure(cluster, shipstep('scan --kind cm -o json')) })
    if ((JSON.parse(scan.stdout) as { scanned: number }).scanned < to)
      throw new Error('The scan missed objects')
    return scan
  }
  const fewer = await scanAfterSeeding(0, 10_000)
  const more = await scanAfterSeeding(10_000, 100_000)
  return [
    ratio('scan time at 100,000 / at 10,000', 12, 'wall', more, fewer),
    ratio('scan memory at 100,000 / at 10,000', 1.5, 'mebibytes', more, fewer),
  ]
}
