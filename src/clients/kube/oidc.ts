import { once } from 'node:events'
import { readFile, writeFile } from 'node:fs/promises'
import { request as httpRequest, type IncomingMessage } from 'node:http'
import { request as httpsRequest } from 'node:https'
import { json } from 'node:stream/consumers'
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js'
import { parseDocument } from 'yaml'
import { z } from 'zod'
import { errorMessage, ShipstepError } from '../../util/errors.ts'
import type { PinnedContext } from './kubeconfig.ts'
import { keptAliveAgent, proxyFor } from './proxy.ts'
import { systemAuthorities, trustOptions } from './trust.ts'

const EXPIRY_MARGIN_MS = 10_000
const REQUEST_LIMIT_MS = 30_000

const configSchema = z.object({
  'id-token': z.string().default(''),
  'refresh-token': z.string().default(''),
  'client-id': z.coerce.string().default(''),
  'client-secret': z.string().default(''),
  'idp-issuer-url': z.string().default(''),
  'idp-certificate-authority': z.string().default(''),
  'idp-certificate-authority-data': z.string().default(''),
})
type Config = z.infer<typeof configSchema>
type Tokens = Pick<Config, 'id-token' | 'refresh-token'>

/** The ID token of an `oidc` auth-provider. One that has expired is refreshed and saved, as kubectl does. */
export async function loadOidcToken(
  context: PinnedContext,
  env: NodeJS.ProcessEnv,
): Promise<{ token: string; expiresAt: number }> {
  const stored = context.user['auth-provider']?.config ?? {}
  const config = configSchema.parse(stored)
  if (expiryOf(config['id-token']) < Date.now()) {
    try {
      const tokens = await refresh(config, env)
      // Update the pinned context too: helmfile gets that, and an issuer may accept each refresh token only once.
      Object.assign(stored, tokens)
      Object.assign(config, tokens)
      await saveTokens(context, tokens)
    } catch (error) {
      const cause = error instanceof SyntaxError ? 'the issuer did not answer in JSON' : errorMessage(error)
      throw new ShipstepError(
        `The OIDC token of context "${context.name}" has expired, and refreshing it failed: ${cause}`,
        'Log in again, and check with `kubectl version`.',
      )
    }
  }
  return { token: config['id-token'], expiresAt: expiryOf(config['id-token']) }
}

function expiryOf(token: string): number {
  const claims = Buffer.from(token.split('.')[1] ?? '', 'base64url').toString()
  return Number(/"exp"\s*:\s*(\d+)/.exec(claims)?.[1] ?? 0) * 1000 - EXPIRY_MARGIN_MS
}

async function refresh(config: Config, env: NodeJS.ProcessEnv): Promise<Tokens> {
  if (!config['refresh-token']) throw new Error('the kubeconfig has no refresh-token')
  const ca = await loadAuthorities(config, env)
  const ask = async (address: string, form?: Record<string, string>): Promise<Record<string, string>> => {
    const url = new URL(address)
    const outgoing = (url.protocol === 'http:' ? httpRequest : httpsRequest)(url, {
      ...trustOptions(ca),
      agent: await keptAliveAgent(url, proxyFor(url, env)),
      signal: AbortSignal.timeout(REQUEST_LIMIT_MS),
      method: form ? 'POST' : 'GET',
      headers: { accept: 'application/json', 'content-type': 'application/x-www-form-urlencoded' },
      auth: form && config['client-secret'] ? `${config['client-id']}:${config['client-secret']}` : undefined,
    })
    const body = form && new URLSearchParams(form).toString()
    const [response] = (await once(outgoing.end(body), 'response')) as [IncomingMessage]
    if (response.statusCode !== 200) throw new Error(`${url.origin} answered HTTP ${response.statusCode}`)
    return (await json(response)) as Record<string, string>
  }
  const issuer = await ask(`${config['idp-issuer-url'].replace(/\/$/, '')}/.well-known/openid-configuration`)
  const granted = await ask(issuer.token_endpoint ?? '', {
    grant_type: 'refresh_token',
    refresh_token: config['refresh-token'],
    client_id: config['client-id'],
  })
  if (!granted.id_token) throw new Error('the issuer gave no ID token')
  return { 'id-token': granted.id_token, 'refresh-token': granted.refresh_token || config['refresh-token'] }
}

async function loadAuthorities(config: Config, env: NodeJS.ProcessEnv): Promise<(string | Buffer)[]> {
  const { 'idp-certificate-authority-data': data, 'idp-certificate-authority': file } = config
  if (data) return [Buffer.from(data, 'base64')]
  return file ? [await readFile(file)] : systemAuthorities(env)
}

async function saveTokens({ userSource }: PinnedContext, tokens: Tokens): Promise<void> {
  if (!userSource) return
  const document = parseDocument(legacyHookDecode(await readFile(userSource.file)), { uniqueKeys: false })
  for (const [key, value] of Object.entries(tokens))
    document.setIn(['users', userSource.index, 'user', 'auth-provider', 'config', key], value)
  await writeFile(userSource.file, document.toString({ lineWidth: 0 }))
}
