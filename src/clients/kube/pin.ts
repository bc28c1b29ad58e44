import { existsSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { isIPv6 } from 'node:net'
import { homedir } from 'node:os'
import { delimiter, join, resolve } from 'node:path'
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js'
import { errorMessage, ShipstepError } from '../../util/errors.ts'
import { type Kubeconfig, type PinnedContext, parseKubeconfig, selectContext } from './kubeconfig.ts'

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
    throw new ShipstepError(`Cannot read the kubeconfig ${file}: ${errorMessage(error)}`, 'Check the path.')
  })
  return parseKubeconfig(legacyHookDecode(content), file)
}
