import type { IgnoredValue } from '../../../../clients/helm/chart-values.ts'
import type { ChartId, RecordSize } from '../../../../clients/helm/record-format.ts'
import { HelmfileError } from '../../../../clients/helmfile/cli.ts'
import type { DeclaredRelease } from '../../../../clients/helmfile/state.ts'
import { isHelmHook } from '../../../../objects/helm-metadata.ts'
import { sourceCommentOf } from '../../../../objects/manifests/documents.ts'
import { parseManifests } from '../../../../objects/manifests/parse.ts'
import { type Manifest, namespacedName } from '../../../../objects/object.ts'
import type { SecretPaths } from '../../../../objects/secrets/secret-paths.ts'
import { countLineBreaks } from '../../../../util/text.ts'
import type { Rendered } from '../../../model/unit.ts'
import type { RenderInputs } from './inputs.ts'

/** What one release renders to. */
export interface Render {
  release: DeclaredRelease
  /** The objects of `crds/`, and then the rest in the order in which Helm applies them. */
  objects: Rendered[]
  chart?: ChartId
  ignoredValues?: IgnoredValue[]
  droppedValues?: string[]
  /** The paths of the release's secret values. */
  secretPaths?: SecretPaths
  recordSize?: RecordSize
  /** A second render from the same inputs, once one has been made, which shows what is random. */
  second?: Render
  /** Why the release could not be rendered, if so. */
  failure?: HelmfileError
  /** The render's inputs, or undefined if they cannot all be known. */
  inputs?: RenderInputs
  /** The chart has been seen to call a function of the time or chance, or could not be shown not to. */
  readsClock?: boolean
  /** The URLs that the chart has looked up. */
  lookups?: string[]
  /** The hashes that a revision of this render would have. */
  renderHash?: string
  contentHash?: string
  /** A hash of its `crds/`, which the other two leave out. */
  crdsHash?: string
  /** The chart's files that its `crds/` come from, if those can be told. */
  crdFiles?: string[]
}

const SOURCE = /^(?=---\n# Source: )/m
const IN_CRDS = /^[^/]+(\/charts\/[^/]+)*\/crds\//

/** Splits Helm's output by its `# Source:` comments. */
export function chunksOf(output: string): { file: string | undefined; text: string }[] {
  return output.split(SOURCE).map((text) => ({ file: sourceCommentOf(text), text }))
}

/** Parses Helm's output. Lines count as in the files of `helm template --output-dir`. */
export function parseHelmOutput(
  text: string,
  release: DeclaredRelease,
  { isWanted = (_file: string): boolean => true, parse = parseManifests } = {},
): Rendered[] {
  const linesSoFar = new Map<string, number>()
  return chunksOf(text).flatMap(({ file = release.name, text: chunk }) => {
    if (!isWanted(file)) return []
    const offset = linesSoFar.get(file) ?? 0
    linesSoFar.set(file, offset + countLineBreaks(chunk))
    const { manifests, problems } = parse(chunk, file)
    const [problem] = problems
    if (problem) {
      throw new HelmfileError(
        `Release ${namespacedName(release)}: line ${offset + (problem.line ?? 1)} of the rendered ${file}: ${problem.message}`,
        'See it with `helmfile template`.',
      )
    }
    // Drop `lineOf`, which would keep the parser's whole tree alive.
    return manifests.map(({ lineOf, ...located }): Rendered => {
      const origin = isInCrds(file) ? 'crds' : isHelmHook(located.manifest) ? 'hook' : 'template'
      return {
        ...located,
        line: located.line + offset,
        defaultNamespace: release.namespace,
        appliedWith: `${namespacedName(release)} ${origin}`,
        origin,
      }
    })
  })
}

export function isInCrds(file: string): boolean {
  return IN_CRDS.test(file)
}

export function formatAsHelmOutput(files: { name: string; text: string }[]): string {
  return files.map(({ name, text }) => `---\n# Source: ${name}\n${text}\n`).join('')
}

export function hookEventsOf({ metadata }: Manifest): string[] {
  return splitCommaList(metadata.annotations?.['helm.sh/hook'] ?? '')
}

export function splitCommaList(list: string): string[] {
  return list.split(',').map((word) => word.trim().toLowerCase())
}

/** Wraps the manifests of a Helm record, so that they can stand in for a render. */
export function asRendered(manifests: Manifest[], origin: Rendered['origin']): Rendered[] {
  return manifests.map((manifest) => ({ manifest, origin, file: '', line: 0 }))
}
