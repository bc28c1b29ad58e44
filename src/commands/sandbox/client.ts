import { KubeClient } from '../../clients/kube/client.ts'
import { pinContext } from '../../clients/kube/pin.ts'
import { Transport } from '../../clients/kube/transport.ts'

/** A client that may write, for a cluster of shipstep's own. */
export async function clientFor(kubeconfig: string, signal?: AbortSignal): Promise<KubeClient> {
  const transport = new Transport(await pinContext({ kubeconfig }, {}), {}, 60_000)
  return new KubeClient(transport, { assertMayWrite() {}, signal: signal && (() => signal) })
}
