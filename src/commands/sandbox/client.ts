import { KubeClient } from '../../clients/kube/client.ts'
import { pinContext } from '../../clients/kube/pin.ts'
import { Transport } from '../../clients/kube/transport.ts'

/**
 * Opens a client that may write without the lock, for a throwaway cluster that shipstep has started. It has its own
 * file, since the types of `shipstep/testing` must not lead to those of bundled libraries.
 */
export async function connectToSandbox(kubeconfig: string, signal?: AbortSignal): Promise<KubeClient> {
  const transport = new Transport(await pinContext({ kubeconfig }, {}), {}, 60_000)
  return new KubeClient(transport, { async untilMayWrite() {}, signal: signal && (() => signal) })
}
