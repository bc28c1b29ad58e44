import { createReadStream } from 'node:fs'
import { stat } from 'node:fs/promises'
import { basename, join, resolve } from 'node:path'
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js'
import { codeOf, messageOf, ShipstepError } from '../../util/errors.ts'
import type { WalkOptions } from './folder.ts'
import { MAX_FILE_BYTES } from './limits.ts'
import { isOtherToolsFile } from './other-tools.ts'
import { holdsOtherData, type ManifestSet, parseManifests } from './parse.ts'

export const STDIN = '<stdin>'

const NOTHING: ManifestSet = { manifests: [], skipped: 0, problems: [] }
const ADVICE: Record<string, string> = {
  ENOENT: 'There is no such file or folder. Check the path.',
  EACCES: 'It, or a folder in it, may not be read. Check the permissions.',
}

/**
 * Reads files, folders with all that is below them, and `-`. A file that is reached twice is read once.
 * With `walk`, a folder gives only what is meant to be applied as it stands.
 */
export async function readManifests(
  paths: string[],
  stdin?: NodeJS.ReadableStream,
  walk?: WalkOptions & { signal?: AbortSignal },
): Promise<ManifestSet> {
  const sets: ManifestSet[] = []
  const seen = new Set<string>()
  const named = new Set(paths.map((path) => resolve(path)))
  const isNew = (file: string): boolean => seen.size < seen.add(resolve(file)).size

  const readFolder = async (folder: string): Promise<void> => {
    const { filesBelow, sortFolder } = await import('./folder.ts')
    const { files, skipped, kustomizations } = walk
      ? await sortFolder(folder, walk)
      : { files: await filesBelow(folder), skipped: 0, kustomizations: [] }
    sets.push({ ...NOTHING, skipped })
    for (const file of files.filter(isNew)) {
      const { set, text } = await readStream(createReadStream(file), file)
      const isForeign = holdsOtherData(set) || (walk && text !== undefined && isOtherToolsFile(text, set))
      // `kubectl apply -f` takes the files that lie directly in a folder as one.
      const isOfFolder = join(folder, basename(file)) === file && kustomizations.length === 0
      if (named.has(resolve(file))) sets.push(set)
      else if (isForeign) sets.push({ ...NOTHING, skipped: 1 })
      else sets.push(inWalk(set, isOfFolder ? folder : file, Boolean(walk?.exclude)))
    }
    if (!walk?.kustomize) return
    const { outermost } = await import('./kustomization.ts')
    const { buildKustomization } = await import('./kustomize.ts')
    for (const { file } of outermost(kustomizations)) sets.push(await buildKustomization(file, walk.signal))
  }

  for (const path of paths) {
    try {
      if (path === '-') sets.push((await readStream(stdin ?? process.stdin, STDIN)).set)
      else if ((await stat(path)).isDirectory()) await readFolder(path)
      else if (isNew(path)) sets.push((await readStream(createReadStream(path), path)).set)
    } catch (error) {
      if (error instanceof ShipstepError || walk?.signal?.aborted) throw error
      sets.push(unreadable(path, error))
    }
  }
  return {
    manifests: sets.flatMap(({ manifests }) => manifests),
    skipped: sets.reduce((total, { skipped }) => total + skipped, 0),
    problems: sets.flatMap(({ problems }) => problems),
  }
}

function inWalk({ manifests, problems }: ManifestSet, appliedWith: string, mayExclude: boolean): ManifestSet {
  const offer = mayExclude ? ' If the file is not meant to be applied, leave it out with --exclude.' : ''
  return {
    manifests: manifests.map((manifest) => ({ ...manifest, appliedWith })),
    skipped: 0,
    problems: problems.map((problem) => ({ ...problem, message: `${problem.message}${offer}` })),
  }
}

async function readStream(
  stream: NodeJS.ReadableStream,
  file: string,
): Promise<{ set: ManifestSet; text?: string }> {
  const chunks: Buffer[] = []
  let bytes = 0
  try {
    for await (const chunk of stream) {
      chunks.push(Buffer.from(chunk))
      bytes += Buffer.byteLength(chunk)
      if (bytes > MAX_FILE_BYTES) {
        return { set: refused(file, `It is larger than ${MAX_FILE_BYTES / 1024 ** 2} MiB. Split it.`) }
      }
    }
  } catch (error) {
    return { set: unreadable(file, error) }
  }
  const text = legacyHookDecode(Buffer.concat(chunks))
  return { set: parseManifests(text, file), text }
}

function unreadable(file: string, error: unknown): ManifestSet {
  return refused(file, ADVICE[codeOf(error) ?? ''] ?? `It cannot be read: ${messageOf(error)}.`)
}

function refused(file: string, message: string): ManifestSet {
  return { manifests: [], skipped: 0, problems: [{ file, message }] }
}
