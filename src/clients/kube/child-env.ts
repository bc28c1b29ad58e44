import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { withPrivateFolder } from '../../util/temporary.ts'
import type { PinnedContext } from './kubeconfig.ts'

// A context that leads nowhere, since nothing listens on port 0. An empty kubeconfig would send a program to
// localhost:8080, or to the cluster that it runs in.
const NO_CLUSTER: PinnedContext = {
  name: 'offline',
  namespace: 'default',
  cluster: { server: 'http://127.0.0.1:0/shipstep-is-offline' },
  user: {},
}

/**
 * Gives `use` an environment in which a child can reach the pinned context and nothing else.
 * With no context, it reaches no cluster at all.
 */
export function withPinnedEnv<T>(
  context: PinnedContext | undefined,
  env: NodeJS.ProcessEnv,
  use: (env: NodeJS.ProcessEnv) => Promise<T>,
): Promise<T> {
  return withPrivateFolder('kubeconfig', (folder) => {
    const file = join(folder, 'config')
    writeFileSync(file, serializeContext(context ?? NO_CLUSTER), { mode: 0o600 })
    return use(withKubeconfig(env, file))
  })
}

export function withKubeconfig(env: NodeJS.ProcessEnv, file: string): NodeJS.ProcessEnv {
  // HELM_KUBEAPISERVER and similar variables are dropped, since they would override the kubeconfig.
  const harmless = Object.entries(env).filter(([name]) => !/^(HELM_KUBE|HELMFILE_KUBE_CONTEXT$)/.test(name))
  return { ...Object.fromEntries(harmless), KUBECONFIG: file }
}

/** A kubeconfig that holds this context and no other. */
function serializeContext({ name, namespace, cluster, user }: PinnedContext): string {
  return JSON.stringify({
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    contexts: [{ name, context: { cluster: name, user: name, namespace } }],
    clusters: [{ name, cluster }],
    users: [{ name, user }],
  })
}

/**
 * Makes a Go program collect garbage less often, on which Helm otherwise spends a tenth of its CPU. The user's `GOGC`
 * wins.
 */
export function withGcTuning(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return { GOGC: '300', ...env }
}
