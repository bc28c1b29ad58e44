import { createReadStream } from 'node:fs'
import { stat } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js'
import { codeOf, messageOf } from '../errors.ts'
import { MAX_FILE_BYTES } from './limits.ts'
import { holdsOtherData, type ManifestSet, parseManifests } from './parse.ts'

export const STDIN = '<stdin>'

const ADVICE: Record<string, string> = {
  ENOENT: 'There is no such file or folder. Check the path.',
  EACCES: 'It, or a folder in it, may not be read. Check the permissions.',
}

/** Reads files, folders with all that is below them, and `-`. A file that is reached twice is read once. */
export async function readManifests(paths: string[], stdin?: NodeJS.ReadableStream): Promise<ManifestSet> {
  const sets: ManifestSet[] = []
  const seen = new Set<string>()
  const isNew = (file: string): boolean => seen.size < seen.add(resolve(file)).size

  for (const path of paths) {
    try {
      if (path === '-') sets.push(await readStream(stdin ?? process.stdin, STDIN))
      else if ((await stat(path)).isDirectory()) {
        for (const file of (await filesBelow(path)).filter(isNew)) {
          const set = await readStream(createReadStream(file), file)
          sets.push(holdsOtherData(set) ? { manifests: [], skipped: 1, problems: [] } : set)
        }
      } else if (isNew(path)) sets.push(await readStream(createReadStream(path), path))
    } catch (error) {
      sets.push(unreadable(path, error))
    }
  }
  return {
    manifests: sets.flatMap(({ manifests }) => manifests),
    skipped: sets.reduce((total, { skipped }) => total + skipped, 0),
    problems: sets.flatMap(({ problems }) => problems),
  }
}

async function filesBelow(folder: string): Promise<string[]> {
  const { default: glob } = await import('fast-glob')
  // As with `kubectl -R`, a link to a file is read and a link to a folder is not followed.
  const entries = await glob('**/*.{yaml,yml,json}', {
    cwd: folder,
    ignore: ['**/.git/**', '**/node_modules/**'],
    dot: true,
    caseSensitiveMatch: false,
    followSymbolicLinks: false,
    onlyFiles: false,
    objectMode: true,
  })
  return entries
    .filter(({ dirent }) => dirent.isFile() || dirent.isSymbolicLink())
    .map(({ path }) => join(folder, path))
    .sort()
}

async function readStream(stream: NodeJS.ReadableStream, file: string): Promise<ManifestSet> {
  const chunks: Buffer[] = []
  let bytes = 0
  try {
    for await (const chunk of stream) {
      chunks.push(Buffer.from(chunk))
      bytes += Buffer.byteLength(chunk)
      if (bytes > MAX_FILE_BYTES) {
        return refused(file, `It is larger than ${MAX_FILE_BYTES / 1024 ** 2} MiB. Split it.`)
      }
    }
  } catch (error) {
    return unreadable(file, error)
  }
  return parseManifests(legacyHookDecode(Buffer.concat(chunks)), file)
}

function unreadable(file: string, error: unknown): ManifestSet {
  return refused(file, ADVICE[codeOf(error) ?? ''] ?? `It cannot be read: ${messageOf(error)}.`)
}

function refused(file: string, message: string): ManifestSet {
  return { manifests: [], skipped: 0, problems: [{ file, message }] }
}
