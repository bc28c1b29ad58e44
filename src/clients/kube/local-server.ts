import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { dirname } from 'node:path'
import { withPinnedEnv } from './child-env.ts'
import type { PinnedContext } from './kubeconfig.ts'

export type LocalHandler = (url: URL, request: IncomingMessage, response: ServerResponse) => void

/**
 * Gives `use` an environment whose kubeconfig leads to `handle`, on loopback. The server acts with the operator's
 * credentials, so it answers only those who have that file, and upgrades no connection.
 */
export async function withLocalServer<T>(
  { name, namespace }: Pick<PinnedContext, 'name' | 'namespace'>,
  env: NodeJS.ProcessEnv,
  handle: LocalHandler,
  use: (env: NodeJS.ProcessEnv, url: string) => Promise<T>,
): Promise<T> {
  // The secret travels as a proxy's password. Without TLS a client sends no token, and it logs the server's URL, but
  // never the proxy's.
  const login = `shipstep:${randomUUID()}`
  const expected = `Basic ${Buffer.from(login).toString('base64')}`
  // Idle connections stay open, since closing one may fail the client's next write.
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    const { url = '', headers } = request
    if (headers['proxy-authorization'] === expected && URL.canParse(url))
      handle(new URL(url), request, response)
    else sendFailure(response, 403, 'This server is for the Helm of one run of shipstep')
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`
  const cluster = { server: `http://${host}`, 'proxy-url': `http://${login}@${host}` }
  try {
    return await withPinnedEnv({ name, namespace, cluster, user: {} }, env, (pinned) =>
      use({ ...pinned, KUBECACHEDIR: dirname(pinned.KUBECONFIG ?? '') }, cluster.server),
    )
  } finally {
    server.close()
    server.closeAllConnections()
  }
}

/** Answers as the API server does when it refuses. */
export function sendFailure(response: ServerResponse, code: number, message: string): void {
  response
    .writeHead(code, { 'content-type': 'application/json' })
    .end(JSON.stringify({ kind: 'Status', apiVersion: 'v1', status: 'Failure', code, message }))
}
