import { once } from 'node:events'
import { readFile, writeFile } from 'node:fs/promises'
import { type AddressInfo, connect, createServer, type Socket } from 'node:net'
import type { TestCluster } from '../src/commands/sandbox/cluster.ts'

/** Each network's round trip. 60 ms is about the distance from a CI runner to a cloud's API server. */
export const ROUND_TRIP_MS = { loopback: 0, '60 ms': 60 }

export type Network = keyof typeof ROUND_TRIP_MS

export const NETWORKS = Object.keys(ROUND_TRIP_MS) as Network[]

/** Relays a loopback `host:port` with the network's delay, and returns the address to use in its place. */
export async function behind(network: Network, host: string): Promise<string> {
  const delayMs = ROUND_TRIP_MS[network] / 2
  if (delayMs === 0) return host
  const carry = (from: Socket, to: Socket): Socket =>
    from
      .setNoDelay()
      .on('data', (data) => setTimeout(() => to.write(data), delayMs))
      .on('close', () => setTimeout(() => to.end(), delayMs))
      .on('error', () => {})
  const relay = createServer((near) => {
    const far = connect(Number(host.split(':')[1]), '127.0.0.1')
    carry(near, far)
    carry(far, near)
  })
  await once(relay.listen(0, '127.0.0.1').unref(), 'listening')
  return `127.0.0.1:${(relay.address() as AddressInfo).port}`
}

/** The same cluster, for programs that reach it over this network. */
export async function over(network: Network, cluster: TestCluster): Promise<TestCluster> {
  const text = await readFile(cluster.kubeconfig, 'utf8')
  const [host = ''] = /127\.0\.0\.1:\d+/.exec(text) ?? []
  const kubeconfig = `${cluster.kubeconfig}-${ROUND_TRIP_MS[network]}`
  await writeFile(kubeconfig, text.replaceAll(host, await behind(network, host)), { mode: 0o600 })
  return { ...cluster, kubeconfig, env: { ...cluster.env, KUBECONFIG: kubeconfig } }
}
