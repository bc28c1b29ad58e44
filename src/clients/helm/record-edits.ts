import { isDeepStrictEqual } from 'node:util'
import { parseManifests } from '../../objects/manifests/parse.ts'
import type { Manifest } from '../../objects/object.ts'

// The manifest in one of Helm's records is one text of YAML documents.

const SEPARATOR = /^---[ \t]*\r?\n/m
const ORIGINAL = /^# shipstep-original: (\S*)\n/

/**
 * Passes each object of a stored manifest to `edit`, which returns its replacement, or undefined to drop it. Unchanged
 * documents keep their text.
 */
export function editManifest(text: string, edit: (manifest: Manifest) => Manifest | undefined): string {
  return mapDocuments(text, (document) => editDocument(document, edit))
}

/**
 * Edits a stored manifest and adds objects to it. Each original is kept in a comment, so that `withoutAmendments` can
 * restore it.
 */
export function amendManifest(
  text: string,
  edit: (manifest: Manifest) => Manifest,
  added: Manifest[],
): string {
  const amendment = (original: string, document: string): string =>
    `# shipstep-original: ${Buffer.from(original).toString('base64')}\n${document}`
  const amended = mapDocuments(withoutAmendments(text), (document) => {
    const result = editDocument(document, edit) ?? ''
    return result === document ? document : amendment(document, result)
  })
  return [amended, ...added.map((manifest) => amendment('', `${JSON.stringify(manifest)}\n`))].join('---\n')
}

export function withoutAmendments(text: string): string {
  if (!text.includes('# shipstep-original: ')) return text
  return mapDocuments(text, (document) => {
    const original = ORIGINAL.exec(document)?.[1]
    return original === undefined ? document : Buffer.from(original, 'base64').toString() || undefined
  })
}

export function splitStoredManifest(text: string): string[] {
  return text.split(SEPARATOR)
}

function mapDocuments(text: string, change: (document: string) => string | undefined): string {
  return splitStoredManifest(text)
    .flatMap((document) => change(document) ?? [])
    .join('---\n')
}

function editDocument(
  document: string,
  edit: (manifest: Manifest) => Manifest | undefined,
): string | undefined {
  const before = parseManifests(document, '').manifests.map(({ manifest }) => manifest)
  const after = before.flatMap((manifest) => edit(manifest) ?? [])
  if (isDeepStrictEqual(before, after)) return document
  if (after.length === 0) return undefined
  // Helm takes a stream that starts with a brace for JSON, so a comment always comes first.
  const source = /^# Source: .*/m.exec(document)?.[0] ?? '# Source: unknown'
  return `${source}\n${JSON.stringify(after.length === 1 ? after[0] : { apiVersion: 'v1', kind: 'List', items: after })}\n`
}
