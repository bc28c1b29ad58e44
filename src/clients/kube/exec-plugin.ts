import { z } from 'zod'
import { ShipstepError } from '../../util/errors.ts'
import type { ExecPlugin, PinnedContext } from './kubeconfig.ts'

// The limit is long enough for somebody to log in through a browser.
const LOGIN_LIMIT_MS = 300_000

const credentialSchema = z.object({
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.string().nullish(),
  }),
})

/** Runs a credential plugin as kubectl does: it learns of the cluster, and its prompts reach the user. */
export async function runExecPlugin(
  plugin: ExecPlugin,
  { name, cluster }: PinnedContext,
  ca: Buffer | undefined,
  env: NodeJS.ProcessEnv,
): Promise<z.infer<typeof credentialSchema>['status']> {
  const { execa } = await import('execa')
  const interactive = plugin.interactiveMode !== 'Never' && process.stdin.isTTY === true
  const clusterInfo = {
    server: cluster.server,
    'tls-server-name': cluster['tls-server-name'],
    'insecure-skip-tls-verify': cluster['insecure-skip-tls-verify'],
    'certificate-authority-data': ca?.toString('base64'),
    'proxy-url': cluster['proxy-url'],
    config: cluster.extensions?.find((entry) => entry.name === 'client.authentication.k8s.io/exec')
      ?.extension,
  }
  const spec = { interactive, cluster: plugin.provideClusterInfo ? clusterInfo : undefined }
  const result = await execa(plugin.command, plugin.args ?? [], {
    env: {
      ...env,
      ...Object.fromEntries(plugin.env?.map(({ name, value }) => [name, value]) ?? []),
      KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion: plugin.apiVersion, kind: 'ExecCredential', spec }),
    },
    extendEnv: false,
    stdin: interactive ? 'inherit' : 'ignore',
    stderr: 'inherit',
    timeout: LOGIN_LIMIT_MS,
    reject: false,
  })

  const failure = (cause: string, hint = 'Log in again, and check with `kubectl version`.'): ShipstepError =>
    new ShipstepError(`The credential plugin of context "${name}", ${plugin.command}, ${cause}`, hint)
  if (result.code === 'ENOENT') throw failure('is not installed', plugin.installHint ?? 'Put it on PATH.')
  if (result.failed) throw failure(`failed (${result.code ?? result.signal ?? `exit ${result.exitCode}`})`)
  try {
    return credentialSchema.parse(JSON.parse(result.stdout)).status
  } catch {
    // The parser's own message would quote the output, which may hold a token.
    throw failure('printed no ExecCredential')
  }
}
