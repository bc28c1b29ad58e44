import type { IncomingMessage } from 'node:http'
import { encodeHelmRecord, type HelmRecord } from '../../../../clients/helm/record-format.ts'
import { type ReleaseHistory, type Revision, readWholeRecord } from '../../../../clients/helm/records.ts'
import { ApiError, unlessAbsent } from '../../../../clients/kube/api-error.ts'
import type { Body } from '../../../../clients/kube/body.ts'
import type { KubeClient } from '../../../../clients/kube/client.ts'
import type { Discovery, KindChanges } from '../../../../clients/kube/discovery.ts'
import { type LocalHandler, sendFailure, withLocalServer } from '../../../../clients/kube/local-server.ts'
import { collectionPath, parseApiPath } from '../../../../clients/kube/resource.ts'
import type { Manifest } from '../../../../objects/object.ts'
import type { Secrets } from '../../../../objects/secrets/secrets.ts'
import { errorMessage } from '../../../../util/errors.ts'
import { cached } from '../../../../util/lazy.ts'
import { discoveryFor, withResources } from './discovery-view.ts'
import { type Lookups, performLookup } from './inputs.ts'

/** The cluster that Helm renders against. All but a chart's lookups is answered from what the plan has already read. */
export interface ClusterView {
  discovery: Discovery
  /**
   * The kinds that the run will have added and removed. Charts test for kinds, and Helm renders none whose kinds are
   * unknown.
   */
  kinds: KindChanges
  history: ReleaseHistory | undefined
  /** What to add to the stored revision number, so that a render shows whether the chart depends on it. */
  revisionShift: number
  /** Registers the Secrets that the chart looks up. */
  secrets: Secrets
  /** Collects the chart's lookups. */
  reads: Lookups
}

/** What is known of the program that asks. */
export interface Viewer {
  /** It starts no post-renderer, which might want more of the cluster than Helm does. */
  isHelmAlone: boolean
  /** It asks for an API version's kinds just before each lookup, and ignores whether its new objects exist. */
  announcesLookups: boolean
}

interface Reply {
  contentType?: string
  body: string | Buffer
}

const KINDS_OF_A_VERSION = /^\/(api\/v1|apis\/[^/]+\/[^/]+)$/

/** Gives `use` an environment in which Helm can read the cluster, as `view` has it, and cannot write. */
export function withClusterView<T>(
  kube: KubeClient,
  view: ClusterView & Viewer,
  env: NodeJS.ProcessEnv,
  use: (env: NodeJS.ProcessEnv, proxyUrl: string) => Promise<T>,
): Promise<T> {
  const lookups = new Map<string, Promise<Body>>()
  const lookUp = (url: string): Promise<Body> =>
    cached(lookups, url, async () => {
      const reply = await performLookup(kube, view.secrets, view.reads, url)
      return reply instanceof ApiError ? Promise.reject(reply) : reply
    })
  let isLookupAnnounced = false
  const handle: LocalHandler = (url, request, response) => {
    if (request.method !== 'GET') return sendFailure(response, 403, 'A render may only read')
    // Helm asks for each new object in turn, which would cost a round trip each.
    if (view.announcesLookups && !isLookupAnnounced && parseApiPath(url.pathname)?.name)
      return sendFailure(response, 404, 'The plan reads this object itself')
    isLookupAnnounced = KINDS_OF_A_VERSION.test(url.pathname)
    replyTo(kube, view, lookUp, url, request).then(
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
  view: ClusterView & Viewer,
  lookUp: (url: string) => Promise<Body>,
  url: URL,
  { headers: { accept } }: IncomingMessage,
): Promise<Reply> {
  const { pathname, search, searchParams } = url
  const query = Object.fromEntries(searchParams)
  const forward = async (accept?: string): Promise<Reply> =>
    asReply(await kube.send({ method: 'GET', path: pathname, query, accept }, (body) => body))

  // Discovery, the version and Helm's records are no lookups, since a render's inputs cover them in other ways.
  if (pathname === '/version') return { body: JSON.stringify(await kube.readVersion()) }
  if (pathname.startsWith('/openapi/')) return forward(accept)
  if (pathname === '/api' || pathname === '/apis') {
    const { contentType, body } = view.discovery.documentAt(pathname, accept) ?? (await forward(accept))
    const kinds = pathname === '/api' ? { added: [], removed: [] } : view.kinds
    return { contentType, body: discoveryFor(body.toString(), kinds) }
  }
  if (query.labelSelector?.includes('owner=helm')) {
    const revisions = revisionsAt(view.history, pathname, query.labelSelector)
    return revisions ? { body: await listOfRecords(kube, view, revisions) } : forward()
  }
  const reading = lookUp(`${pathname}${search}`)
  const arriving = view.kinds.added.filter(({ apiVersion }) => pathname === `/apis/${apiVersion}`)
  if (arriving.length > 0) return { body: withResources((await unlessAbsent(reading))?.text(), arriving) }
  return asReply(await reading)
}

function asReply(body: Body): Reply {
  return { contentType: body.contentType, body: body.buffer() }
}

/**
 * Answers Helm's two questions about the release: its newest revision, and its deployed one. Helm would otherwise read
 * and unpack all of them, twice.
 */
function revisionsAt(
  history: ReleaseHistory | undefined,
  path: string,
  selector: string,
): Revision[] | undefined {
  if (!history) return undefined
  const { latest, current } = history
  const own = `name=${latest.record.labels?.name},owner=helm`
  if (path !== collectionPath(latest.storage, latest.record.namespace)) return undefined
  if (selector === `${own},status=deployed`) return current.status === 'deployed' ? [current] : []
  return selector === own ? [latest] : undefined
}

async function listOfRecords(
  kube: KubeClient,
  view: ClusterView & Viewer,
  revisions: Revision[],
): Promise<string> {
  const items = revisions.map(async (revision) => ({
    metadata: revision.record,
    data: { release: encodeHelmRecord(await recordAsShown(kube, view, revision), revision.storage) },
  }))
  return JSON.stringify({ items: await Promise.all(items) })
}

async function recordAsShown(
  kube: KubeClient,
  { discovery, kinds, revisionShift, isHelmAlone }: ClusterView & Viewer,
  revision: Revision,
): Promise<HelmRecord> {
  const { outline, templates } = await revision.content()
  const record = isHelmAlone ? outline : await readWholeRecord(kube, revision)
  const known = new Set(discovery.kindsAfter(kinds))
  // Helm refuses even a dry run if the old manifest has a kind that is not served.
  const served = templates().filter(({ apiVersion, kind }) => known.has(`${apiVersion}/${kind}`))
  const isWhole = !isHelmAlone && served.length === templates().length
  return {
    ...record,
    manifest: isWhole ? record.manifest : served.map(asStub).join(''),
    // A revision that a dead run has left pending is shown as failed, as this run will mark it.
    info: { ...record.info, status: revision.status },
    version: revision.number + revisionShift,
  }
}

/** A dry run needs no more of the old objects than which they are. */
function asStub({ apiVersion, kind, metadata: { name, namespace } }: Manifest): string {
  return `---\n${JSON.stringify({ apiVersion, kind, metadata: { name, namespace } })}\n`
}
