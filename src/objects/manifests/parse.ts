import type { Manifest } from '../object.ts'
import { BadInput, type DocumentPath } from './bad-input.ts'
import { splitDocuments } from './documents.ts'
import { toJsonData } from './json-data.ts'
import { MAX_ALIAS_GROWTH } from './limits.ts'
import { looksLikeManifest, objectsIn, toManifest } from './shape.ts'
import { lineAt, parseYaml, type YamlNode } from './yaml.ts'

export interface LocatedManifest {
  manifest: Manifest
  file: string
  line: number
  /** Where the object goes if it names no namespace: that of its Helm release. */
  defaultNamespace?: string
  isListItem?: boolean
  /** Names what is applied in one go with it, such as its release. The default is its file. */
  appliedWith?: string
  /** The template that Helm's `# Source:` comment names. */
  template?: string
  /** A tool has built it from its file, so an edit cannot be given for that. */
  isGenerated?: boolean
  /** The line of one of its fields. */
  lineOf?: (path: DocumentPath) => number
  /** How much longer the manifest's JSON is than kubectl's, which keeps 64-bit integers exact. */
  excessBytes?: number
}

interface ReadProblem {
  file: string
  line?: number
  message: string
}

export interface ManifestSet {
  manifests: LocatedManifest[]
  /** Files in folders that hold something other than manifests. */
  skipped: number
  problems: ReadProblem[]
}

const NOT_A_MANIFEST =
  'It is not a Kubernetes object. Give it apiVersion, kind and metadata, or leave it out.'

/** Reads YAML or JSON as kubectl does. What cannot be read becomes a problem, and the rest is still read. */
export function parseManifests(text: string, file: string): ManifestSet {
  const set: ManifestSet = { manifests: [], skipped: 0, problems: [] }
  const allowance = { left: text.length + MAX_ALIAS_GROWTH }

  for (const document of splitDocuments(text)) {
    let root: YamlNode | undefined
    const lineOf = (at: number | DocumentPath): number =>
      document.line + (typeof at === 'number' ? at : root ? lineAt(root, at) : 0)
    const attempt = (read: () => void): void => {
      // One refusal is enough for a file whose aliases have used up the allowance.
      if (allowance.left < 0) return
      try {
        read()
      } catch (error) {
        if (!(error instanceof BadInput)) throw error
        set.problems.push({ file, line: lineOf(error.at), message: error.message })
      }
    }

    attempt(() => {
      root = parseYaml(document)
      if (!root) return
      if (!looksLikeManifest(root.value)) throw new BadInput(NOT_A_MANIFEST)
      for (const { object, at } of objectsIn(root.value)) {
        attempt(() => {
          const { data, excessBytes } = toJsonData(object, at, allowance, document.isJson)
          set.manifests.push({
            manifest: toManifest(data, at),
            file,
            line: lineOf(at),
            isListItem: at.length > 0,
            template: /^# Source: (.*\S)/m.exec(document.text)?.[1],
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
  return manifests.length === 0 && problems.every(({ message }) => message === NOT_A_MANIFEST)
}
