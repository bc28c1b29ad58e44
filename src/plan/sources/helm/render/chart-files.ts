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

/** What the text of templates or values lets a render depend on, beside its inputs. */
export interface Dependence {
  onTimeOrChance: boolean
  onRevision: boolean
}

export interface Content extends Dependence {
  digest: string
}

// A quote that is escaped belongs to the YAML around a template.
const STRING = /(?<!\\)"(?:[^"\\\n]|\\.){0,2000}"|`[^`]*`/g
// A comment, or an action, whose strings may hold braces.
const ACTION = new RegExp(String.raw`\{\{-? ?/\*[^}]*?\*/|\{\{(?:${STRING.source}|[^}]|\}(?!\}))*`, 'g')
const COMMENT = /^\{\{-? ?\/\*[^}]*\*\/$/
// Each function of dates takes the present for what is no date. `randInt` may well give the same twice.
const TIME_OR_CHANCE =
  /(?<![\w.$])(now|ago|date|date_in_zone|dateInZone|htmlDate|htmlDateInZone|durationRound|randInt)\b/
const REVISION = /\.Release(\.Revision|(?![\w.]))|"Release"|to\w+ \$(?![\w.])/

/** The chart as it is now. One in a repository is fetched, since its files may have changed under the same version. */
export async function chartContent(
  { helm, invocation }: Project,
  call: HelmArgs,
  cwd: string,
  signal?: AbortSignal,
): Promise<Content | undefined> {
  const path = resolve(cwd, call.chart)
  if (statSync(path, { throwIfNoEntry: false })) return contentAt(path)
  return withPrivateFolder('chart', async (folder) => {
    const { exitCode } = await withPinnedEnv(invocation.context, invocation.env, (env) =>
      runReadOnlyHelm(helm.binary, pullArgs(call, folder), { env, cwd, signal }),
    )
    return exitCode === 0 ? contentAt(folder) : undefined
  })
}

async function contentAt(path: string): Promise<Content | undefined> {
  const { default: glob } = await import('fast-glob')
  const hash = createHash('sha256')
  const found: Dependence[] = []
  try {
    const names = statSync(path).isDirectory()
      ? glob.sync('**', { cwd: path, dot: true, ignore: ['.git'] })
      : ['']
    for (const name of names.sort()) {
      const bytes = readFileSync(join(path, name))
      hash.update(`${name}\0${bytes.length}\0`).update(bytes)
      // These reach no object.
      if (!/(^|\/)(README[^/]*|CHANGELOG[^/]*|templates\/NOTES\.txt)$/.test(name))
        found.push(dependenceOfFile(bytes))
    }
  } catch {
    // Helm says what is wrong with it, unless it ignores that file.
    return undefined
  }
  return { digest: hash.digest('hex'), ...anyOf(found) }
}

function dependenceOfFile(bytes: Buffer): Dependence {
  if (bytes[0] !== 0x1f || bytes[1] !== 0x8b) return dependenceOf(bytes)
  const archive = gunzipSync(bytes, { maxOutputLength: MAX_ARCHIVE_BYTES })
  return archive.includes('.tgz\0') ? { onTimeOrChance: true, onRevision: true } : dependenceOf(archive)
}

/** By the text alone, so what is never evaluated counts too. With `tpl`, any file or value may be a template. */
export function dependenceOf(text: Buffer | string): Dependence {
  const actions = text.includes('{{')
    ? (text.toString('latin1').match(ACTION) ?? []).filter((it) => !COMMENT.test(it))
    : []
  // A string is code only where it has an action of its own.
  const codeOf = (action: string): string =>
    action.replace(STRING, (string) => ` ${string.match(/\{\{.*?(\}\}|$)/gs) ?? ''} `)
  return {
    onTimeOrChance: actions.some((it) => TIME_OR_CHANCE.test(codeOf(it))),
    onRevision: actions.some((it) => REVISION.test(it)) || showsWholeContext(actions),
  }
}

/** Outside `with` and `range`, the dot may be all that a template is given, with the revision in it. */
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

export function anyOf(all: Dependence[]): Dependence {
  return { onTimeOrChance: all.some((it) => it.onTimeOrChance), onRevision: all.some((it) => it.onRevision) }
}
