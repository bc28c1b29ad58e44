import type { IncomingMessage } from 'node:http'
import { decodeHelmRecord, encodeHelmRecord } from '../../../../clients/helm/record-format.ts'
import { ApiError, unlessAbsent } from '../../../../clients/kube/api-error.ts'
import type { KubeClient } from '../../../../clients/kube/client.ts'
import type { KindChanges } from '../../../../clients/kube/discovery.ts'
import { type LocalHandler, sendFailure, withLocalServer } from '../../../../clients/kube/local-server.ts'
import { CONFIG_MAPS, type Resource, SECRETS } from '../../../../objects/kinds.ts'
import type { Secrets } from '../../../../objects/secrets/secrets.ts'
import { errorMessage } from '../../../../util/errors.ts'
import { discoveryFor, withResources } from './discovery-view.ts'
import { type Lookups, performLookup } from './inputs.ts'

/** How the cluster that Helm renders against differs from today's. */
export interface ClusterView {
  /**
   * The kinds that the run will have added and removed. Charts test for kinds, and Helm renders none whose kinds are
   * unknown.
   */
  kinds: KindChanges
  /** Blanks the stored manifests, since Helm refuses even a dry run if they hold a kind that is not served. */
  hidesOldManifests: boolean
  /** The only revision that Helm is shown. It would otherwise read and unpack all of them, twice, to find the newest. */
  newestRevision: number | undefined
  /** Shows a pending revision as failed, since a dead run has left it, and this one will mark it so. */
  failsPending: boolean
  /** What to add to the stored revision number, so that a render shows whether the chart depends on it. */
  revisionShift: number
  /** Registers the Secrets that the chart looks up. */
  secrets: Secrets
  /** Collects the chart's lookups. */
  reads: Lookups
}

interface Reply {
  contentType?: string
  body: string | Buffer
}

/** Gives `use` an environment in which Helm can read the cluster, as `view` has it, and cannot write. */
export function withClusterView<T>(
  kube: KubeClient,
  view: ClusterView,
  env: NodeJS.ProcessEnv,
  use: (env: NodeJS.ProcessEnv, proxyUrl: string) => Promise<T>,
): Promise<T> {
  const handle: LocalHandler = (url, request, response) => {
    if (request.method !== 'GET') return sendFailure(response, 403, 'A render may only read')
    replyTo(kube, view, url, request).then(
      ({ contentType = 'application/json', body }) =>
        response.writeHead(200, { 'content-type': contentType }).end(body),
      (error: unknown) =>
        sendFailure(response, error instanceof ApiError ? error.status : 502, errorMessage(error)),
    )
  }
  return withLocalServer(kube.context, env, handle, use)
}

async function replyTo(
  kube: KubeClient,
  view: ClusterView,
  { pathname, search, searchParams }: URL,
  { headers }: IncomingMessage,
): Promise<Reply> {
  const arriving = view.kinds.added.filter(({ apiVersion }) => pathname === `/apis/${apiVersion}`)
  const query = Object.fromEntries(searchParams)
  const readsRecords = query.labelSelector?.includes('owner=helm')
  if (view.newestRevision && query.labelSelector?.endsWith(',owner=helm'))
    query.labelSelector += `,version=${view.newestRevision}`
  const accept = readsRecords ? undefined : headers.accept
  // Discovery, the version and Helm's records are no lookups, since a render's inputs cover them in other ways.
  const isLookup = !readsRecords && !/^\/(apis?|version|openapi\/.*)$/.test(pathname)
  const reading = isLookup
    ? performLookup(kube, view.secrets, view.reads, `${pathname}${search}`).then((it) =>
        it instanceof ApiError ? Promise.reject(it) : it,
      )
    : kube.send({ method: 'GET', path: pathname, query, accept }, (body) => body)

  if (arriving.length > 0) return { body: withResources((await unlessAbsent(reading))?.text(), arriving) }
  const body = await reading
  const reply = { contentType: body.contentType }
  if (pathname === '/api') return { ...reply, body: discoveryFor(body.text(), { added: [], removed: [] }) }
  if (pathname === '/apis') return { ...reply, body: discoveryFor(body.text(), view.kinds) }
  if (readsRecords && (view.hidesOldManifests || view.failsPending || view.revisionShift !== 0))
    return {
      ...reply,
      body: withRecordsAs(view, body.text(), pathname.endsWith('/secrets') ? SECRETS : CONFIG_MAPS),
    }
  return { ...reply, body: body.buffer() }
}

function withRecordsAs(
  { hidesOldManifests, failsPending, revisionShift }: ClusterView,
  text: string,
  storage: Resource,
): string {
  const list = JSON.parse(text) as { items: { data: { release: string } }[] }
  for (const { data } of list.items) {
    const record = decodeHelmRecord(data.release, storage)
    if (!record) continue
    if (hidesOldManifests) record.manifest = ''
    if (failsPending && /^(pending-|uninstalling)/.test(String(record.info?.status)))
      record.info = { ...record.info, status: 'failed' }
    record.version = Number(record.version) + revisionShift
    data.release = encodeHelmRecord(record, storage)
  }
  return JSON.stringify(list)
}
