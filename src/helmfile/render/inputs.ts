import { createHash } from 'node:crypto'
import { statSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { resolve } from 'node:path'
import { exactVersion } from '../../helm/args.ts'
import { unlessAbsent } from '../../kube/api-error.ts'
import type { Body } from '../../kube/body.ts'
import type { KubeClient } from '../../kube/client.ts'
import type { Request } from '../../kube/transport.ts'

/** All that went into a render. While none of it changes, Helm would render the same again. */
export interface RenderInputs {
  /** Stands for Helm's arguments, the files that they name, and the chart. */
  digest: string
  reads: Read[]
}

/** Something that Helm read from the cluster: its kinds, the release's record, or an object that a chart looks up. */
export interface Read {
  request: Request
  /** Undefined if there was no such object. */
  digest: string | undefined
}

// With these, Helm runs a program or asks the network.
const HAS_HIDDEN_INPUTS = /^--(post-renderer|enable-dns|dependency-update)|^(--values=|-f=)?\w+:\/\//

/** Undefined if the call depends on more than its arguments, its files and the cluster. */
export async function digestOfCall(
  call: { chart: string; args: string[]; cwd: string },
  surroundings: unknown,
): Promise<string | undefined> {
  const { chart, args, cwd } = call
  const others = args.toSpliced(args.lastIndexOf(chart), 1)
  if (others.some((word) => HAS_HIDDEN_INPUTS.test(word))) return undefined
  const hash = createHash('sha256').update(JSON.stringify(surroundings))

  const chartPath = resolve(cwd, chart)
  if (statSync(chartPath, { throwIfNoEntry: false })?.isDirectory()) {
    const { default: glob } = await import('fast-glob')
    for (const file of (await glob('**', { cwd: chartPath, dot: true, ignore: ['.git'] })).sort())
      hash.update(`${file}\0${await digestOfFile(resolve(chartPath, file))}\0`)
  } else {
    const archive = await digestOfFile(chartPath)
    // A range of versions may find a newer chart in its repository.
    if (!archive && !exactVersion(args)) return undefined
    hash.update(archive ?? chart)
  }
  // helmfile gives its values files other names each time.
  for (const part of others.flatMap((word) => [...word.split(/([=,])/), '\0']))
    hash.update((await digestOfFile(resolve(cwd, part))) ?? part)
  return hash.digest('hex')
}

/** Undefined for a word that names no readable file. */
function digestOfFile(path: string): Promise<string | undefined> {
  return readFile(path).then(sha256, () => undefined)
}

export function digestOfReply(body: Body): string {
  if (!body.contentType?.startsWith('application/json')) return sha256(body.buffer())
  // A list's own resourceVersion moves with every write in the cluster.
  const reply = JSON.parse(body.text()) as { items?: unknown; metadata?: { name?: string } }
  return sha256(JSON.stringify(reply.metadata?.name ? reply : (reply.items ?? reply)))
}

export async function readsStillHold(kube: KubeClient, reads: Read[]): Promise<boolean> {
  for (const { request, digest } of new Map(reads.map((read) => [JSON.stringify(read), read])).values())
    if ((await unlessAbsent(kube.send(request, digestOfReply))) !== digest) return false
  return true
}

function sha256(data: string | Buffer): string {
  return createHash('sha256').update(data).digest('hex')
}
