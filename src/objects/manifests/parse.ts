import type { Manifest } from '../object.ts'
import {
  type DocumentPath,
  type DocumentText,
  ManifestSyntaxError,
  sourceCommentOf,
  splitDocuments,
} from './documents.ts'
import { toJsonData } from './json-data.ts'
import { parseWithLazySchemas } from './lazy-schemas.ts'
import { MAX_ALIAS_GROWTH } from './limits.ts'
import { expandList, looksLikeManifest, toManifest } from './shape.ts'
import { lineAt, parseYaml, type YamlNode } from './yaml.ts'

export interface LocatedManifest {
  manifest: Manifest
  file: string
  line: number
  /** The namespace for an object that names none, which is that of its Helm release. */
  defaultNamespace?: string
  isListItem?: boolean
  /** The group of manifests that is applied together with this one, such as its release. The default is its file. */
  appliedWith?: string
  /** The template that Helm's `# Source:` comment names. */
  template?: string
  /** A tool generated the manifest from `file`, so a fix cannot name a line to edit. */
  isGenerated?: boolean
  /** Returns the line of one of the manifest's fields. */
  lineOf?: (path: DocumentPath) => number
  /** How much longer the manifest's JSON is than kubectl's, which keeps 64-bit integers exact. */
  excessBytes?: number
}

interface ReadProblem {
  file: string
  line?: number
  message: string /** The document is valid YAML, but no Kubernetes object. */
  isOtherData?: true
}

export interface ManifestSet {
  manifests: LocatedManifest[]
  /** How many files in folders were skipped, because they hold something other than manifests. */
  skipped: number
  problems: ReadProblem[]
}

const NOT_A_MANIFEST =
  'It is not a Kubernetes object. Give it apiVersion, kind and metadata, or leave it out.'

/** Reads YAML or JSON as kubectl does. What cannot be read becomes a problem, and the rest is still read. */
export function parseManifests(text: string, file: string): ManifestSet {
  return parseDocuments(splitDocuments(text), file)
}

/** Like `parseManifests`, for text that has been read without a problem before. It puts off the schemas of CRDs. */
export function parseValidManifests(text: string, file: string): ManifestSet {
  return parseDocuments(splitDocuments(text), file, (document) =>
    parseWithLazySchemas(document.text, (part) => {
      const { manifests, problems } = parseDocuments([{ ...document, text: part }], file)
      return manifests.length === 1 && problems.length === 0 ? manifests[0] : undefined
    }),
  )
}

function parseDocuments(
  documents: DocumentText[],
  file: string,
  shortcut?: (document: DocumentText) => LocatedManifest | undefined,
): ManifestSet {
  const set: ManifestSet = { manifests: [], skipped: 0, problems: [] }
  const allowance = { left: documents.reduce((sum, { text }) => sum + text.length, MAX_ALIAS_GROWTH) }

  for (const document of documents) {
    const found = shortcut?.(document)
    if (found) {
      set.manifests.push(found)
      continue
    }
    let root: YamlNode | undefined
    const lineOf = (at: number | DocumentPath): number =>
      document.line + (typeof at === 'number' ? at : root ? lineAt(root, at) : 0)
    const attempt = (read: () => void): void => {
      // One refusal is enough for a file whose aliases have used up the allowance.
      if (allowance.left < 0) return
      try {
        read()
      } catch (error) {
        if (!(error instanceof ManifestSyntaxError)) throw error
        set.problems.push({ file, line: lineOf(error.at), message: error.message })
      }
    }

    attempt(() => {
      root = parseYaml(document)
      if (!root) return
      if (!looksLikeManifest(root.value)) {
        set.problems.push({ file, line: lineOf([]), message: NOT_A_MANIFEST, isOtherData: true })
        return
      }
      for (const { object, at } of expandList(root.value)) {
        attempt(() => {
          const { data, excessBytes } = toJsonData(object, at, allowance, document.isJson)
          set.manifests.push({
            manifest: toManifest(data, at),
            file,
            line: lineOf(at),
            isListItem: at.length > 0,
            template: sourceCommentOf(document.text),
            lineOf: (path) => lineOf([...at, ...path]),
            excessBytes,
          })
        })
      }
    })
  }
  return set
}

/** Whether a file parsed well, but holds only such things as Helm values or a kustomization. */
export function holdsOtherData({ manifests, problems }: ManifestSet): boolean {
  return manifests.length === 0 && problems.every(({ isOtherData }) => isOtherData)
}
