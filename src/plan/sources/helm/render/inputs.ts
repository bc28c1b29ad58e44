import { createHash, createHmac } from 'node:crypto'
import { statSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { resolve } from 'node:path'
import { type Flag, formatFlag, formatFlags, isFlagOn } from '../../../../clients/helm/flags.ts'
import { ApiError, orApiError } from '../../../../clients/kube/api-error.ts'
import type { Body } from '../../../../clients/kube/body.ts'
import type { KubeClient } from '../../../../clients/kube/client.ts'
import type { Manifest } from '../../../../objects/object.ts'
import type { Secrets } from '../../../../objects/secrets/secrets.ts'
import { anyOf, type Content, type Dependence, dependenceOf } from './chart-files.ts'

/** All that went into a render, beside the release's record. While none of it changes, Helm may render the same again. */
export interface RenderInputs extends Dependence {
  /** Stands for Helm, its arguments, the files that they name, the chart, and the cluster's version and kinds. */
  digest: string
  /** What the chart has looked up. */
  reads: Reads
}

/** By path, with the query. A refusal has its status in the place of a digest. */
export type Reads = Map<string, string>

const NAMES_FILES = /^(-f|--values|--set-file)$/
// With these, Helm runs a program or asks the network.
const HAS_HIDDEN_INPUTS = /^--(post-renderer|enable-dns|dependency-update)/

export function hasHiddenInputs(flags: Flag[]): boolean {
  return flags.some(({ name }) => HAS_HIDDEN_INPUTS.test(name))
}

/** Undefined if the flags name what is no plain file, such as a URL. */
export async function contentOfCall(
  flags: Flag[],
  cwd: string,
  chart: Content,
  surroundings: unknown,
): Promise<Content | undefined> {
  const hash = createHash('sha256').update(JSON.stringify([surroundings, chart.digest]))
  const found: Dependence[] = [chart, dependenceOf(formatFlags(flags))]
  for (const flag of flags) {
    const { name, value = '' } = flag
    if (!NAMES_FILES.test(name)) hash.update(`${formatFlag(flag)}\0`)
    // helmfile gives its values files other names each time.
    else
      for (const item of value.split(',')) {
        const key = name === '--set-file' ? item.slice(0, item.indexOf('=') + 1) : ''
        const path = resolve(cwd, item.slice(key.length))
        if (!statSync(path, { throwIfNoEntry: false })?.isFile()) return undefined
        const file = await readFile(path)
        found.push(dependenceOf(file))
        hash.update(`${name} ${key}${sha256(file)}\0`)
      }
  }
  // The next revision starts from this one's values.
  if (isFlagOn(flags, '--reuse-values') || isFlagOn(flags, '--reset-then-reuse-values'))
    found.push({ onTimeOrChance: true, onRevision: true })
  return { digest: hash.digest('hex'), ...anyOf(found) }
}

function digestOfReply(body: Body): string {
  if (!body.contentType?.startsWith('application/json')) return sha256(body.buffer())
  // A list's own resourceVersion moves with every write in the cluster.
  const reply = JSON.parse(body.text()) as { items?: unknown; metadata?: { name?: string } }
  return sha256(JSON.stringify(reply.metadata?.name ? reply : (reply.items ?? reply)))
}

/** Reads for a chart, and notes what it got: for the render's inputs, and as secret if it is a Secret. */
export async function lookUp(
  kube: KubeClient,
  secrets: Secrets,
  reads: Reads,
  url: string,
): Promise<Body | ApiError> {
  const { pathname: path, searchParams } = new URL(url, 'http://cluster')
  const reply = await orApiError(
    kube.send({ method: 'GET', path, query: Object.fromEntries(searchParams) }, (body) => body),
  )
  const digest = reply instanceof ApiError ? String(reply.status) : digestOfReply(reply)
  // If it has changed in the midst of the render, no later read may match.
  reads.set(url, (reads.get(url) ?? digest) === digest ? digest : 'changed')
  if (!(reply instanceof ApiError) && isSecretLookup(url)) secrets.addFrom(secretsIn(reply))
  return reply
}

export function isSecretLookup(url: string): boolean {
  return /^\/api\/v1\/(namespaces\/[^/]+\/)?secrets([/?]|$)/.test(url)
}

export async function lookUpAgain(
  kube: KubeClient,
  secrets: Secrets,
  urls: Iterable<string>,
): Promise<Reads> {
  const reads: Reads = new Map()
  for (const url of urls) await lookUp(kube, secrets, reads, url)
  return reads
}

export function sealOf({ digest, reads }: Pick<RenderInputs, 'digest' | 'reads'>, key: string): string {
  return createHmac('sha256', key)
    .update(JSON.stringify([digest, [...reads].sort()]))
    .digest('base64url')
}

function secretsIn(body: Body): Manifest[] {
  const reply = JSON.parse(body.text()) as Manifest & { items?: Manifest[] }
  return (reply.items ?? [reply]).map((secret) => ({ ...secret, apiVersion: 'v1', kind: 'Secret' }))
}

function sha256(data: string | Buffer): string {
  return createHash('sha256').update(data).digest('hex')
}
