import { readFile } from 'node:fs/promises'
import type { OutgoingHttpHeaders } from 'node:http'
import { errorMessage, ShipstepError } from '../../util/errors.ts'
import { runExecPlugin } from './exec-plugin.ts'
import type { PinnedContext } from './kubeconfig.ts'
import { loadOidcToken } from './oidc.ts'
import { systemAuthorities, trustOptions } from './trust.ts'

/** What a request needs to authenticate. It is plain data, so that it can be handed to the Helm wrapper's process. */
export interface Credential {
  tls: { ca: string[]; cert?: string; key?: string; servername?: string; rejectUnauthorized: boolean }
  headers: OutgoingHttpHeaders
  expiresAt: number
}

const REREAD_TOKEN_MS = 60_000

/** Hands all requests one credential, and gets the next only once, however many are waiting for it. */
export class Credentials {
  readonly #load: () => Promise<Credential>
  #current: Promise<Credential> | undefined

  constructor(context: PinnedContext, env: NodeJS.ProcessEnv) {
    this.#load = () =>
      loadCredential(context, env).catch((error: unknown) => {
        // Forget a failure, so that a plugin that fails once does not fail every later request, such as the lock's
        // renewals.
        this.#current = undefined
        throw error
      })
  }

  async get(): Promise<Credential> {
    this.#current ??= this.#load()
    const pending = this.#current
    const credential = await pending
    if (credential.expiresAt > Date.now()) return credential
    if (this.#current === pending || !this.#current) this.#current = this.#load()
    return this.#current
  }
}

async function loadCredential(context: PinnedContext, env: NodeJS.ProcessEnv): Promise<Credential> {
  const { cluster, user } = context
  const material = async (data?: string | null, file?: string | null): Promise<Buffer | undefined> => {
    if (data) return Buffer.from(data, 'base64')
    if (!file) return undefined
    return readFile(file).catch((error: unknown) => {
      const message = `Context "${context.name}" needs a file that cannot be read: ${errorMessage(error)}`
      throw new ShipstepError(message, 'Fix its path in the kubeconfig.')
    })
  }
  const ca = await material(cluster['certificate-authority-data'], cluster['certificate-authority'])
  const tls: Credential['tls'] = {
    ...trustOptions((ca ? [ca] : await systemAuthorities(env)).map(String)),
    cert: (await material(user['client-certificate-data'], user['client-certificate']))?.toString(),
    key: (await material(user['client-key-data'], user['client-key']))?.toString(),
    servername: cluster['tls-server-name'] ?? undefined,
    rejectUnauthorized: !cluster['insecure-skip-tls-verify'],
  }
  const credential = (authorization: string | undefined, expiresAt = Infinity): Credential => ({
    tls,
    headers: { ...impersonation(user), ...(authorization && { authorization }) },
    expiresAt,
  })

  const rotating = (await material(undefined, user.tokenFile))?.toString().trim()
  if (rotating) return credential(`Bearer ${rotating}`, Date.now() + REREAD_TOKEN_MS)
  if (user.token) return credential(`Bearer ${user.token}`)
  if (user.username)
    return credential(`Basic ${Buffer.from(`${user.username}:${user.password}`).toString('base64')}`)
  if (user['auth-provider']?.name === 'oidc') {
    const { token, expiresAt } = await loadOidcToken(context, env)
    return credential(`Bearer ${token}`, expiresAt)
  }
  if (user['auth-provider'])
    return credential(await providerAuthorization(context), Date.now() + REREAD_TOKEN_MS)
  if (!user.exec) return credential(undefined)

  const status = await runExecPlugin(user.exec, context, ca, env)
  tls.cert = status.clientCertificateData ?? tls.cert
  tls.key = status.clientKeyData ?? tls.key
  const expiry = Date.parse(status.expirationTimestamp ?? '') || Infinity
  return credential(status.token ? `Bearer ${status.token}` : undefined, expiry)
}

/**
 * Gets the Authorization header of an `auth-provider`. The client library is imported only here, since loading it
 * takes longer than a whole scan.
 */
async function providerAuthorization({ name, cluster, user }: PinnedContext): Promise<string | undefined> {
  const { KubeConfig } = await import('@kubernetes/client-node')
  const config = new KubeConfig()
  config.loadFromClusterAndUser(
    { name, server: cluster.server, skipTLSVerify: false },
    { name, authProvider: user['auth-provider'] },
  )
  const headers: Record<string, string> = {}
  await config.applyToHTTPSOptions({ headers })
  return headers.Authorization
}

function impersonation(user: PinnedContext['user']): OutgoingHttpHeaders {
  const extras = Object.entries(user['as-user-extra'] ?? {})
  return {
    ...(user.as && { 'impersonate-user': user.as }),
    ...(user['as-uid'] && { 'impersonate-uid': user['as-uid'] }),
    ...(user['as-groups'] && { 'impersonate-group': user['as-groups'] }),
    ...Object.fromEntries(
      extras.map(([key, values]) => [`impersonate-extra-${encodeURIComponent(key)}`, values]),
    ),
  }
}
