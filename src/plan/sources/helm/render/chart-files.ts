import { createHash } from 'node:crypto'
import { readFileSync, statSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { gunzipSync } from 'node:zlib'
import { MAX_ARCHIVE_BYTES } from '../../../../objects/manifests/limits.ts'

/** What the text of a chart or its values lets a render depend on, beside its inputs. */
export interface Nondeterminism {
  onTimeOrChance: boolean
  onRevision: boolean
}

/** What a chart's own files tell of it. */
export interface ChartFiles extends Nondeterminism {
  digest: string
  /** Its files by their paths in the chart, with those of packed subcharts in their place. */
  all: Map<string, Buffer>
  /** It has a packed subchart inside another, or a name that is too long for an archive's header. */
  isIncomplete: boolean
}

interface ChartFile {
  name: string
  bytes: Buffer
}

// Matches a Go template string. An escaped quote belongs to the YAML around the template, and starts none.
const STRING = /(?<!\\)"(?:[^"\\\n]|\\.){0,2000}"|`[^`]*`/g
// Matches a template comment or action, whose strings may hold braces.
const ACTION = new RegExp(String.raw`\{\{-? ?/\*[^}]*?\*/|\{\{(?:${STRING.source}|[^}]|\}(?!\}))*`, 'g')
const LOCK_FILE = /^(charts\/[^/]+\/)*Chart\.lock$/
const PACKED_SUBCHART = /^(charts\/[^/]+\/)*charts\/[^/]+\.tgz$/
// Helm renders the notes into no object, and documents only for a template that reads them through `.Files`.
const NOTES = /(^|\/)templates\/NOTES\.txt$/
const DOCUMENT = /^(charts\/[^/]+\/)*(README|CHANGELOG)[^/]*$/
const COMMENT = /^\{\{-? ?\/\*[^}]*\*\/$/
// The date functions use the present time for any argument that is no date. `randInt` is listed since two renders may
// well give the same number.
const TIME_OR_CHANCE =
  /(?<![\w.$])(now|ago|date|date_in_zone|dateInZone|htmlDate|htmlDateInZone|durationRound|randInt)\b/
const REVISION = /\.Release(\.Revision|(?![\w.]))|"Release"|to\w+ \$(?![\w.])/

/** Reads a chart's folder or archive. It returns undefined for an unreadable one, whose fault Helm reports or ignores. */
export async function readChartFiles(path: string): Promise<ChartFiles | undefined> {
  const { default: glob } = await import('fast-glob')
  const all = new Map<string, Buffer>()
  const hash = createHash('sha256')
  try {
    const names = statSync(path).isDirectory()
      ? glob.sync('**', { cwd: path, dot: true, ignore: ['.git'] })
      : ['']
    for (const { name, bytes } of names
      .sort()
      .flatMap((it) => filesThatCount(it, readFileSync(join(path, it))))) {
      hash.update(`${name}\0${bytes.length}\0`).update(bytes)
      all.set(name, bytes)
    }
    const isIncomplete = [...all.keys()].some(
      (it) => PACKED_SUBCHART.test(it) || /PaxHeaders|@LongLink/.test(it),
    )
    return { digest: hash.digest('hex'), all, isIncomplete, ...nondeterminismOfChart(all) }
  } catch {
    return undefined
  }
}

function nondeterminismOfChart(files: Map<string, Buffer>): Nondeterminism {
  const readsFiles = [...files].some(([name, bytes]) => !DOCUMENT.test(name) && bytes.includes('.Files'))
  return mergeNondeterminism(
    [...files]
      .filter(([name]) => !NOTES.test(name) && (readsFiles || !DOCUMENT.test(name)))
      .map(([name, bytes]) =>
        PACKED_SUBCHART.test(name)
          ? { onTimeOrChance: true, onRevision: true }
          : nondeterminismOf(unzipped(bytes) ?? bytes),
      ),
  )
}

function unzipped(bytes: Buffer): Buffer | undefined {
  return bytes[0] === 0x1f && bytes[1] === 0x8b
    ? gunzipSync(bytes, { maxOutputLength: MAX_ARCHIVE_BYTES })
    : undefined
}

/** Unpacks a packaged chart in its place. That and a lock file have the time at which they were built, which no render sees. */
function filesThatCount(name: string, bytes: Buffer): ChartFile[] {
  const archive = !name || PACKED_SUBCHART.test(name) ? unzipped(bytes) : undefined
  const inPlace = (file: ChartFile): ChartFile => ({
    ...file,
    name: name ? join(dirname(name), file.name) : file.name.slice(file.name.indexOf('/') + 1),
  })
  return (archive ? filesInTar(archive).map(inPlace) : [{ name, bytes }]).filter(
    (it) => !LOCK_FILE.test(it.name) && !it.name.endsWith('/'),
  )
}

/** Each file of a tar archive has a header of 512 bytes, with its name, its size in octal, and the rest of its path. */
function filesInTar(archive: Buffer): ChartFile[] {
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
    onTimeOrChance: actions.some((it) => TIME_OR_CHANCE.test(it) && TIME_OR_CHANCE.test(codeOf(it))),
    onRevision: actions.some((it) => REVISION.test(it)) || showsWholeContext(actions),
  }
}

/** Replaces each function of the time or chance in a template's actions with `fail`. Strings stay as they are. */
export function withFailingClock(template: Buffer): Buffer {
  const stringOrFunction = new RegExp(`${STRING.source}|${TIME_OR_CHANCE.source}`, 'g')
  const rewrite = (action: string): string =>
    action.replace(stringOrFunction, (match, name: string | undefined) => (name ? 'fail' : match))
  return Buffer.from(template.toString('latin1').replace(ACTION, rewrite), 'latin1')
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
