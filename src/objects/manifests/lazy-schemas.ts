import { lazy } from '../../util/lazy.ts'
import { type CrdSpec, type CrdVersion, parseCrd, schemaOf } from '../crd.ts'
import type { Manifest } from '../object.ts'

// CRDs' schemas are most of a platform's YAML, and only the plan of a release that has changed looks at them.

const CRD_KIND = /^kind: "?CustomResourceDefinition\b/m
const PLACEHOLDER = 'shipstep-has-not-parsed-this'

/**
 * Parses a document that is known to be valid. If it is a CRD, its schemas are parsed only when one is first used.
 * `parse` returns undefined for a text that is not exactly one manifest, and so does this for a text that is no CRD.
 */
export function parseWithLazySchemas<Parsed extends { manifest: Manifest }>(
  text: string,
  parse: (text: string) => Parsed | undefined,
): Parsed | undefined {
  if (!CRD_KIND.test(text)) return undefined
  const parts = partsAroundSchemas(text)
  const outline = parse(parts.join(` ${PLACEHOLDER}`))
  const versions = (parseCrd(outline?.manifest)?.versions ?? []).filter(
    ({ schema }) => (schema?.openAPIV3Schema as unknown) === PLACEHOLDER,
  )
  // A key that was found anywhere else, as inside an annotation, was no schema.
  if (versions.length !== parts.length - 1) return undefined
  const whole = lazy(() => parseCrd(parse(text)?.manifest))
  for (const version of versions) deferSchema(version, whole)
  return outline
}

function deferSchema({ name, schema }: CrdVersion, whole: () => CrdSpec | undefined): void {
  Object.defineProperty(schema, 'openAPIV3Schema', {
    enumerable: true,
    get() {
      const definition = whole()
      return definition && schemaOf(definition, name)
    },
  })
}

/** Cuts out what is indented below each `openAPIV3Schema:`. */
function partsAroundSchemas(text: string): string[] {
  const parts: string[] = []
  let start = 0
  const key = /openAPIV3Schema: *(?=\r?\n)/g
  for (let found = key.exec(text); found; found = key.exec(text)) {
    const indent = found.index - text.lastIndexOf('\n', found.index) - 1
    const end = new RegExp(String.raw`\n {0,${indent}}[^\s#]`, 'g')
    end.lastIndex = key.lastIndex
    parts.push(text.slice(start, key.lastIndex))
    start = end.exec(text)?.index ?? text.length
    key.lastIndex = start
  }
  return [...parts, text.slice(start)]
}
