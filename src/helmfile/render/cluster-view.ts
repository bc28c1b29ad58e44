import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { createServer, type IncomingMessage } from 'node:http'
import type { AddressInfo } from 'node:net'
import { dirname } from 'node:path'
import { messageOf } from '../../errors.ts'
import { ApiError, unlessAbsent } from '../../kube/api-error.ts'
import type { Body } from '../../kube/body.ts'
import type { KubeClient } from '../../kube/client.ts'
import type { KindChanges } from '../../kube/discovery.ts'
import { withPinnedEnv } from '../../kube/pin.ts'
import type { Resource } from '../../kube/resource.ts'
import { CONFIG_MAPS, SECRETS } from '../../kube/resource.ts'
import type { Request } from '../../kube/transport.ts'
import { decodeHelmRecord, encodeHelmRecord } from '../record-format.ts'
import { discoveryFor, withResources } from './discovery-view.ts'
import type { Read } from './inputs.ts'
import { digestOfReply } from './inputs.ts'

/** How the cluster that Helm renders against differs from today's. */
export interface ClusterView {
  /** Helm renders no chart whose kinds are unknown, and charts ask which kinds there are. */
  kinds: KindChanges
  /** Helm refuses even a dry run if its record holds a kind that is not served. */
  hidesOldManifests: boolean
  /** Helm reads and unpacks all of a release's revisions, twice, to find the newest. This is its number. */
  newestRevision: number | undefined
  /** Gets each read that the proxy makes for Helm. */
  onRead: (read: Read) => void
}

interface Reply {
  status: number
  contentType?: string
  body: string | Buffer
}

/**
 * Gives `use` an environment in which Helm can read the cluster, as `view` has it, and cannot write. The proxy
 * carries the operator's credentials, so it answers only under a random path, and upgrades no connection.
 */
export async function withClusterView<T>(
  kube: KubeClient,
  view: ClusterView,
  env: NodeJS.ProcessEnv,
  use: (env: NodeJS.ProcessEnv, proxyUrl: string) => Promise<T>,
): Promise<T> {
  const prefix = `/${randomUUID()}`
  const server = createServer(async (request, response) => {
    const {
      status,
      contentType = 'application/json',
      body,
    } = await relay(kube, view, prefix, request).catch(refusal)
    response.writeHead(status, { 'content-type': contentType }).end(body)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}${prefix}`
  try {
    return await withPinnedEnv({ ...kube.context, cluster: { server: url }, user: {} }, env, (pinned) =>
      use({ ...pinned, KUBECACHEDIR: dirname(pinned.KUBECONFIG ?? '') }, url),
    )
  } finally {
    server.close()
    server.closeAllConnections()
  }
}

async function relay(
  kube: KubeClient,
  view: ClusterView,
  prefix: string,
  request: IncomingMessage,
): Promise<Reply> {
  const { method, url = '', headers } = request
  if (method !== 'GET' || !url.startsWith(`${prefix}/`)) return failure(403, 'A render may only read')
  const { pathname, searchParams } = new URL(url.slice(prefix.length), 'http://cluster')
  const arriving = view.kinds.added.filter(({ apiVersion }) => pathname === `/apis/${apiVersion}`)
  const query = Object.fromEntries(searchParams)
  const readsRecords = query.labelSelector?.includes('owner=helm')
  const hidesManifests = readsRecords && view.hidesOldManifests
  if (view.newestRevision && query.labelSelector?.endsWith(',owner=helm'))
    query.labelSelector += `,version=${view.newestRevision}`
  const accept = readsRecords ? undefined : headers.accept
  const reading = read(kube, view, { method, path: pathname, query, accept })

  if (arriving.length > 0)
    return { status: 200, body: withResources((await unlessAbsent(reading))?.text(), arriving) }
  const body = await reading
  const reply = { status: 200, contentType: body.contentType }
  if (pathname === '/api') return { ...reply, body: discoveryFor(body.text(), { added: [], removed: [] }) }
  if (pathname === '/apis') return { ...reply, body: discoveryFor(body.text(), view.kinds) }
  if (hidesManifests)
    return {
      ...reply,
      body: withoutManifests(body.text(), pathname.endsWith('/secrets') ? SECRETS : CONFIG_MAPS),
    }
  return { ...reply, body: body.buffer() }
}

async function read(kube: KubeClient, { onRead }: ClusterView, request: Request): Promise<Body> {
  let digest: string | undefined
  try {
    const body = await kube.send(request, (body) => body)
    digest = digestOfReply(body)
    return body
  } finally {
    onRead({ request, digest })
  }
}

function withoutManifests(text: string, storage: Resource): string {
  const list = JSON.parse(text) as { items: { data: { release: string } }[] }
  for (const { data } of list.items) {
    const record = decodeHelmRecord(data.release, storage)
    if (record) data.release = encodeHelmRecord({ ...record, manifest: '' }, storage)
  }
  return JSON.stringify(list)
}

function refusal(error: unknown): Reply {
  return failure(error instanceof ApiError ? error.status : 502, messageOf(error))
}

function failure(code: number, message: string): Reply {
  return {
    status: code,
    body: JSON.stringify({ kind: 'Status', apiVersion: 'v1', status: 'Failure', code, message }),
  }
}
