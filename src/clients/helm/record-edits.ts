import { isDeepStrictEqual } from 'node:util'
import { parseManifests } from '../../objects/manifests/parse.ts'
import type { Manifest } from '../../objects/object.ts'

// The manifest in one of Helm's records is one text of YAML documents.

const SEPARATOR = /^---[ \t]*\r?\n/m
const ORIGINAL = /^# shipstep-original: (\S*)\n/

/** Gives each object to `edit`, which returns it, another, or nothing to drop it. Other text stays as it is. */
export function editManifest(text: string, edit: (manifest: Manifest) => Manifest | undefined): string {
  return mapDocuments(text, (document) => edited(document, edit))
}

/** Like `editManifest`, with objects added, but in a way that `withoutAmendments` takes back. */
export function amendManifest(
  text: string,
  edit: (manifest: Manifest) => Manifest,
  added: Manifest[],
): string {
  const amendment = (original: string, document: string): string =>
    `# shipstep-original: ${Buffer.from(original).toString('base64')}\n${document}`
  const amended = mapDocuments(withoutAmendments(text), (document) => {
    const result = edited(document, edit) ?? ''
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

export function documentsIn(text: string): string[] {
  return text.split(SEPARATOR)
}

function mapDocuments(text: string, change: (document: string) => string | undefined): string {
  return documentsIn(text)
    .flatMap((document) => change(document) ?? [])
    .join('---\n')
}

function edited(document: string, edit: (manifest: Manifest) => Manifest | undefined): string | undefined {
  const before = parseManifests(document, '').manifests.map(({ manifest }) => manifest)
  const after = before.flatMap((manifest) => edit(manifest) ?? [])
  if (isDeepStrictEqual(before, after)) return document
  if (after.length === 0) return undefined
  // Helm takes a stream that starts with a brace for JSON, so a comment always comes first.
  const source = /^# Source: .*/m.exec(document)?.[0] ?? '# Source: unknown'
  return `${source}\n${JSON.stringify(after.length === 1 ? after[0] : { apiVersion: 'v1', kind: 'List', items: after })}\n`
}
