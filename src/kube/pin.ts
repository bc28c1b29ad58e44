import { existsSync } from 'node:fs'
import { readFile, writeFile } from 'node:fs/promises'
import { isIPv6 } from 'node:net'
import { homedir } from 'node:os'
import { delimiter, join, resolve } from 'node:path'
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js'
import { messageOf, ShipstepError } from '../errors.ts'
import { withPrivateFolder } from '../temporary.ts'
import {
  type Kubeconfig,
  type PinnedContext,
  parseKubeconfig,
  selectContext,
  serializeContext,
} from './kubeconfig.ts'

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount'

/** Finds the context that kubectl would use. Where kubectl would try localhost:8080, this fails. */
export async function pinContext(
  choice: { kubeconfig?: string; context?: string },
  env: NodeJS.ProcessEnv,
  serviceAccount: string = SERVICE_ACCOUNT,
): Promise<PinnedContext> {
  const searched = env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? []
  if (searched.length === 0) searched.push(join(env.HOME ?? homedir(), '.kube', 'config'))
  const files = choice.kubeconfig ? [choice.kubeconfig] : searched.filter((file) => existsSync(file))
  const configs = await Promise.all(files.map((file) => readKubeconfig(resolve(file))))
  if (configs.some(({ contexts }) => contexts?.length)) return selectContext(configs, choice.context)

  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env
  const tokenFile = join(serviceAccount, 'token')
  if (host && port && !choice.kubeconfig && !choice.context && existsSync(tokenFile)) {
    return {
      name: 'in-cluster',
      namespace: (await readFile(join(serviceAccount, 'namespace'), 'utf8')).trim(),
      cluster: {
        server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
        'certificate-authority': join(serviceAccount, 'ca.crt'),
      },
      user: { tokenFile },
    }
  }
  throw new ShipstepError(
    `No cluster is configured: found no context in ${choice.kubeconfig ?? searched.join(', ')}`,
    'Name a kubeconfig with --kubeconfig or KUBECONFIG.',
  )
}

async function readKubeconfig(file: string): Promise<Kubeconfig> {
  const content = await readFile(file).catch((error: unknown) => {
    throw new ShipstepError(`Cannot read the kubeconfig ${file}: ${messageOf(error)}`, 'Check the path.')
  })
  return parseKubeconfig(legacyHookDecode(content), file)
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
  return withPrivateFolder('kubeconfig', async (folder) => {
    const file = join(folder, 'config')
    await writeFile(file, context ? serializeContext(context) : '', { mode: 0o600 })
    return use(withKubeconfig(env, file))
  })
}

export function withKubeconfig(env: NodeJS.ProcessEnv, file: string): NodeJS.ProcessEnv {
  // HELM_KUBEAPISERVER and its kin would beat the kubeconfig.
  const harmless = Object.entries(env).filter(([name]) => !/^(HELM_KUBE|HELMFILE_KUBE_CONTEXT$)/.test(name))
  return { ...Object.fromEntries(harmless), KUBECONFIG: file }
}
