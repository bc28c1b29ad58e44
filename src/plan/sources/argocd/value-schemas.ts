import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { gunzipSync } from 'node:zlib'
import glob from 'fast-glob'
import { MAX_ARCHIVE_BYTES } from '../../../objects/manifests/limits.ts'
import { textOf } from './tree.ts'

const SCHEMA = 'values.schema.json'
// Helm has the drafts themselves built in.
const REFERENCE_OUT =
  /"\$(ref|dynamicRef|recursiveRef)"\s*:\s*"[^#]|"\$schema"\s*:\s*"(?!https?:\/\/json-schema\.org\/)/

/** To validate the values, Helm would read whatever file or URL a schema of this chart or of a subchart names. */
export async function schemasMayReferOut(folder: string): Promise<boolean> {
  const entries = await glob([`**/${SCHEMA}`, '**/charts', '**/charts/*'], {
    cwd: folder,
    followSymbolicLinks: false,
    onlyFiles: false,
    objectMode: true,
  })
  for (const { name, path, dirent } of entries) {
    const file = join(folder, path)
    const mayReferOut =
      name === SCHEMA
        ? refersOut((await textOf(file)) ?? '')
        : dirent.isSymbolicLink() ||
          (dirent.isFile() && name.endsWith('.tgz') && archiveMayReferOut(await readFile(file)))
    if (mayReferOut) return true
  }
  return false
}

/** By the text of all its files together. What cannot be seen in that way may hold anything. */
function archiveMayReferOut(packed: Buffer): boolean {
  try {
    const text = gunzipSync(packed, { maxOutputLength: MAX_ARCHIVE_BYTES }).toString('latin1')
    return /\.tgz[\0\n]/.test(text) || (text.includes(SCHEMA) && refersOut(text))
  } catch {
    // Helm says what is wrong with it.
    return true
  }
}

function refersOut(json: string): boolean {
  return REFERENCE_OUT.test(
    json.replace(/\\u([\da-f]{4})/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16))),
  )
}
