import { createHash, randomUUID } from 'node:crypto'
import { statSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { resolve } from 'node:path'
import pLimit from 'p-limit'
import { formatFlag, formatFlags, type HelmFlag, isFlagOn } from '../../../../clients/helm/flags.ts'
import { ApiError, orApiError } from '../../../../clients/kube/api-error.ts'
import type { Body } from '../../../../clients/kube/body.ts'
import type { KubeClient } from '../../../../clients/kube/client.ts'
import { asKind, SECRETS } from '../../../../objects/kinds.ts'
import type { Manifest } from '../../../../objects/object.ts'
import type { Secrets } from '../../../../objects/secrets/secrets.ts'
import { DEFAULT_CONCURRENCY } from '../../../../state/session.ts'
import { type ChartFiles, mergeNondeterminism, type Nondeterminism, nondeterminismOf } from './chart-files.ts'

/** All that went into a render, beside the release's record. While none of it changes, Helm may render the same again. */
export interface RenderInputs extends Nondeterminism {
  /** A hash of Helm's version and arguments, the files that they name, the chart, and the cluster's version and kinds. */
  digest: string
  /** A hash of the chart and the values alone, which is the same for each attempt at one commit. */
  sources: string
  /** What the chart has looked up. */
  reads: Lookups
}

/** A hash of the reply to each `lookup`, by URL. A failed lookup has its status code instead. */
export type Lookups = Map<string, string>

const NAMES_FILES = /^(-f|--values|--set-file)$/
// With these flags Helm runs a program or uses the network, so its render cannot be cached.
const HAS_HIDDEN_INPUTS = /^--(post-renderer|enable-dns|dependency-update)/

export function hasHiddenInputs(flags: HelmFlag[]): boolean {
  return flags.some(({ name }) => HAS_HIDDEN_INPUTS.test(name))
}

/**
 * Hashes a Helm call with its chart and values files. Returns undefined if a flag names something other than a plain
 * file, such as a URL.
 */
export async function hashHelmCall(
  flags: HelmFlag[],
  cwd: string,
  chart: ChartFiles,
  surroundings: unknown,
): Promise<Omit<RenderInputs, 'reads'> | undefined> {
  const hash = createHash('sha256').update(JSON.stringify([surroundings, chart.digest]))
  const sources = createHash('sha256').update(chart.digest)
  const found: Nondeterminism[] = [chart, nondeterminismOf(formatFlags(flags))]
  for (const flag of flags) {
    if (!NAMES_FILES.test(flag.name)) hash.update(`${formatFlag(flag)}\0`)
    if (/^--set(?!-file)/.test(flag.name)) sources.update(`${formatFlag(flag)}\0`)
    // Hash the content and not the path, since helmfile gives its values files other names each time.
    for (const { key, path } of filesNamedBy(flag, cwd)) {
      if (!statSync(path, { throwIfNoEntry: false })?.isFile()) return undefined
      const file = await readFile(path)
      found.push(nondeterminismOf(file))
      const line = `${flag.name} ${key}${sha256(file)}\0`
      hash.update(line)
      sources.update(line)
    }
  }
  // With these flags the next revision starts from this one's values, so the render cannot be cached.
  if (isFlagOn(flags, '--reuse-values') || isFlagOn(flags, '--reset-then-reuse-values'))
    found.push({ onTimeOrChance: true, onRevision: true })
  return { digest: hash.digest('hex'), sources: sources.digest('hex'), ...mergeNondeterminism(found) }
}

/** Returns the files of a `--values` or `--set-file` flag. For the latter, `key` is the `name=` before each. */
function filesNamedBy({ name, value = '' }: HelmFlag, cwd: string): { key: string; path: string }[] {
  if (!NAMES_FILES.test(name)) return []
  return value.split(',').map((item) => {
    const key = name === '--set-file' ? item.slice(0, item.indexOf('=') + 1) : ''
    return { key, path: resolve(cwd, item.slice(key.length)) }
  })
}

/** Adds the kinds that Helm is shown, since they depend on the releases that have been rendered by then. */
export function withKinds(call: Omit<RenderInputs, 'reads'>, kinds: string[]): Omit<RenderInputs, 'reads'> {
  return { ...call, digest: sha256(JSON.stringify([call.digest, kinds])) }
}

function digestOfReply(body: Body): string {
  if (!body.contentType?.startsWith('application/json')) return sha256(body.buffer())
  // Hash only a list's items, since its own resourceVersion moves with every write in the cluster.
  const reply = JSON.parse(body.text()) as { items?: unknown; metadata?: { name?: string } }
  return sha256(JSON.stringify(reply.metadata?.name ? reply : (reply.items ?? reply)))
}

/** Performs a chart's `lookup`. It records a hash of the reply, and registers the values of any Secret in it. */
export async function performLookup(
  kube: KubeClient,
  secrets: Secrets,
  reads: Lookups,
  url: string,
): Promise<Body | ApiError> {
  const { pathname: path, searchParams } = new URL(url, 'http://cluster')
  const reply = await orApiError(
    kube.send({ method: 'GET', path, query: Object.fromEntries(searchParams) }, (body) => body),
  )
  const isFound = !(reply instanceof ApiError)
  const digest = isFound ? digestOfReply(reply) : String(reply.status)
  const found = isFound && isSecretLookup(url) ? secretsIn(reply) : []
  if (found.length > 0) secrets.addFrom(found)
  // No later read may match a reply that changed during the render, or one with a template for `tpl` that reads the clock.
  const isRepeatable =
    (reads.get(url) ?? digest) === digest && !(isFound && holdsUnsteadyTemplate(reply, found))
  reads.set(url, isRepeatable ? digest : randomUUID())
  return reply
}

function holdsUnsteadyTemplate(reply: Body, secrets: Manifest[]): boolean {
  const decoded = secrets.flatMap(({ data }) =>
    Object.values(data ?? {}).map((it) => Buffer.from(String(it), 'base64')),
  )
  const { onTimeOrChance, onRevision } = mergeNondeterminism(
    [reply.buffer(), ...decoded].map(nondeterminismOf),
  )
  return onTimeOrChance || onRevision
}

export function isSecretLookup(url: string): boolean {
  return /^\/api\/v1\/(namespaces\/[^/]+\/)?secrets([/?]|$)/.test(url)
}

export async function repeatLookups(
  kube: KubeClient,
  secrets: Secrets,
  urls: Iterable<string>,
): Promise<Lookups> {
  const reads: Lookups = new Map()
  await pLimit(DEFAULT_CONCURRENCY).map(urls, (url) => performLookup(kube, secrets, reads, url))
  return reads
}

function secretsIn(body: Body): Manifest[] {
  const reply = JSON.parse(body.text()) as Manifest & { items?: Manifest[] }
  return (reply.items ?? [reply]).map((secret) => asKind(SECRETS, secret))
}

export function sha256(data: string | Buffer): string {
  return createHash('sha256').update(data).digest('hex')
}
