import { createHash } from 'node:crypto'
import { readFileSync, statSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { gunzipSync } from 'node:zlib'
import { type HelmArgs, pullArgs } from '../../../../clients/helm/args.ts'
import { runReadOnlyHelm } from '../../../../clients/helm/binary.ts'
import type { Project } from '../../../../clients/helmfile/project.ts'
import { withPinnedEnv } from '../../../../clients/kube/child-env.ts'
import { MAX_ARCHIVE_BYTES } from '../../../../objects/manifests/limits.ts'
import { withPrivateFolder } from '../../../../util/temporary.ts'

/** What the text of a chart or its values lets a render depend on, beside its inputs. */
export interface Nondeterminism {
  onTimeOrChance: boolean
  onRevision: boolean
}

export interface ContentHash extends Nondeterminism {
  digest: string
}

// Matches a Go template string. An escaped quote belongs to the YAML around the template, and starts none.
const STRING = /(?<!\\)"(?:[^"\\\n]|\\.){0,2000}"|`[^`]*`/g
// Matches a template comment or action, whose strings may hold braces.
const ACTION = new RegExp(String.raw`\{\{-? ?/\*[^}]*?\*/|\{\{(?:${STRING.source}|[^}]|\}(?!\}))*`, 'g')
const LOCK_FILE = /^(([^/]+\/)?(charts\/[^/]+\/)*)Chart\.lock$/
const COMMENT = /^\{\{-? ?\/\*[^}]*\*\/$/
// The date functions use the present time for any argument that is no date. `randInt` is listed since two renders may
// well give the same number.
const TIME_OR_CHANCE =
  /(?<![\w.$])(now|ago|date|date_in_zone|dateInZone|htmlDate|htmlDateInZone|durationRound|randInt)\b/
const REVISION = /\.Release(\.Revision|(?![\w.]))|"Release"|to\w+ \$(?![\w.])/

/**
 * Hashes a chart's files. One from a repository is pulled first, since its files may have changed under the same
 * version.
 */
export async function hashChart(
  { helm, invocation }: Project,
  call: HelmArgs,
  cwd: string,
  signal?: AbortSignal,
): Promise<ContentHash | undefined> {
  const path = resolve(cwd, call.chart)
  if (statSync(path, { throwIfNoEntry: false })) return hashChartFiles(path)
  return withPrivateFolder('chart', async (folder) => {
    const { exitCode } = await withPinnedEnv(invocation.context, invocation.env, (env) =>
      runReadOnlyHelm(helm.binary, pullArgs(call, folder), { env, cwd, signal }),
    )
    return exitCode === 0 ? hashChartFiles(folder) : undefined
  })
}

async function hashChartFiles(path: string): Promise<ContentHash | undefined> {
  const { default: glob } = await import('fast-glob')
  const hash = createHash('sha256')
  const found: Nondeterminism[] = []
  try {
    const names = statSync(path).isDirectory()
      ? glob.sync('**', { cwd: path, dot: true, ignore: ['.git'] })
      : ['']
    for (const name of names.sort()) {
      const bytes = readFileSync(join(path, name))
      const archive = unzipped(bytes)
      for (const file of filesThatCount(name, bytes, archive))
        hash.update(`${file.name}\0${file.bytes.length}\0`).update(file.bytes)
      // A README, a changelog and NOTES.txt are never rendered into an object.
      if (!/(^|\/)(README[^/]*|CHANGELOG[^/]*|templates\/NOTES\.txt)$/.test(name))
        found.push(archive ? nondeterminismOfArchive(archive) : nondeterminismOf(bytes))
    }
  } catch {
    // An unreadable chart is not cached. Helm reports the fault, unless it ignores that file.
    return undefined
  }
  return { digest: hash.digest('hex'), ...mergeNondeterminism(found) }
}

function unzipped(bytes: Buffer): Buffer | undefined {
  return bytes[0] === 0x1f && bytes[1] === 0x8b
    ? gunzipSync(bytes, { maxOutputLength: MAX_ARCHIVE_BYTES })
    : undefined
}

/** A packaged chart and a lock file have the time at which they were built, which no render sees. */
function filesThatCount(
  name: string,
  bytes: Buffer,
  archive: Buffer | undefined,
): { name: string; bytes: Buffer }[] {
  const isChart = archive && /^$|^((.*\/)?charts\/)?[^/]+\.tgz$/.test(name)
  return (isChart ? filesInTar(archive) : [{ name, bytes }]).filter((it) => !LOCK_FILE.test(it.name))
}

/** Each file of a tar archive has a header of 512 bytes, with its name, its size in octal, and the rest of its path. */
function filesInTar(archive: Buffer): { name: string; bytes: Buffer }[] {
  const files = []
  for (let at = 0; archive[at]; ) {
    const field = (from: number, to: number): string =>
      archive.toString('utf8', at + from, at + to).replace(/\0.*/s, '')
    const size = Number.parseInt(field(124, 136), 8)
    if (!(size >= 0)) throw new RangeError('Not a tar archive')
    files.push({
      name: join(field(345, 500), field(0, 100)),
      bytes: archive.subarray(at + 512, at + 512 + size),
    })
    at += 512 * (1 + Math.ceil(size / 512))
  }
  return files
}

function nondeterminismOfArchive(archive: Buffer): Nondeterminism {
  return archive.includes('.tgz\0') ? { onTimeOrChance: true, onRevision: true } : nondeterminismOf(archive)
}

/**
 * Searches text for template actions that depend on time, chance or the revision. With `tpl`, any file or value may be
 * a template.
 */
export function nondeterminismOf(text: Buffer | string): Nondeterminism {
  const actions = text.includes('{{')
    ? (text.toString('latin1').match(ACTION) ?? []).filter((it) => !COMMENT.test(it))
    : []
  // Drop the strings in an action, except for actions nested in them.
  const codeOf = (action: string): string =>
    action.replace(STRING, (string) => ` ${string.match(/\{\{.*?(\}\}|$)/gs) ?? ''} `)
  return {
    onTimeOrChance: actions.some((it) => TIME_OR_CHANCE.test(codeOf(it))),
    onRevision: actions.some((it) => REVISION.test(it)) || showsWholeContext(actions),
  }
}

/**
 * Whether a template serializes the root context, which holds the revision. Inside `with` and `range`, the dot is
 * something else.
 */
function showsWholeContext(actions: string[]): boolean {
  const blocks: (string | undefined)[] = []
  return actions.some((action) => {
    const keyword = /^\{\{-?\s*(if|with|range|define|block|end)\b/.exec(action)?.[1]
    if (keyword === 'end') blocks.pop()
    else if (keyword) blocks.push(keyword)
    return (
      /to[A-Z]\w+ \.(?!\w)|[\s{(]\. *\| *to[A-Z]/.test(action) &&
      !blocks.some((it) => it === 'with' || it === 'range')
    )
  })
}

export function mergeNondeterminism(all: Nondeterminism[]): Nondeterminism {
  return { onTimeOrChance: all.some((it) => it.onTimeOrChance), onRevision: all.some((it) => it.onRevision) }
}
