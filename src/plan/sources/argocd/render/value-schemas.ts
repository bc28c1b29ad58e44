import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { gunzipSync } from 'node:zlib'
import glob from 'fast-glob'
import { MAX_ARCHIVE_BYTES } from '../../../../objects/manifests/limits.ts'
import { readTextFile } from './tree.ts'

const SCHEMA = 'values.schema.json'
// Matches a reference to another file or URL. The JSON Schema drafts are exempt, since Helm has them built in.
const REFERENCE_OUT =
  /"\$(ref|dynamicRef|recursiveRef)"\s*:\s*"[^#]|"\$schema"\s*:\s*"(?!https?:\/\/json-schema\.org\/)/

/** Whether a values schema in the chart or a subchart may name a file or URL, which Helm would read when it validates. */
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
        ? refersOut((await readTextFile(file)) ?? '')
        : dirent.isSymbolicLink() ||
          (dirent.isFile() && name.endsWith('.tgz') && archiveMayReferOut(await readFile(file)))
    if (mayReferOut) return true
  }
  return false
}

/** Searches a packed chart's text for such a reference. A nested archive counts as having one. */
function archiveMayReferOut(packed: Buffer): boolean {
  try {
    const text = gunzipSync(packed, { maxOutputLength: MAX_ARCHIVE_BYTES }).toString('latin1')
    return /\.tgz[\0\n]/.test(text) || (text.includes(SCHEMA) && refersOut(text))
  } catch {
    // An unreadable archive counts too. Helm reports what is wrong with it.
    return true
  }
}

function refersOut(json: string): boolean {
  return REFERENCE_OUT.test(
    json.replace(/\\u([\da-f]{4})/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16))),
  )
}
