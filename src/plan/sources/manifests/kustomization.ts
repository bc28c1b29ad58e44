import { dirname, resolve } from 'node:path'
import { execa } from 'execa'
import { parseDocument } from 'yaml'
import { type ManifestSet, parseManifests } from '../../../objects/manifests/parse.ts'
import { listAt, textAt, valueAt } from '../../../objects/value-at.ts'
import { ShipstepError } from '../../../util/errors.ts'

export interface Kustomization {
  file: string
  /** A component cannot be built alone. */
  isComponent: boolean
  isExcluded?: boolean
  /** The absolute paths of the files and folders that it builds on. */
  resources: string[]
  /** The absolute paths of its patches, its generators' inputs and its plugins' settings. */
  inputs: string[]
}

export const KUSTOMIZATION_FILE = /(^|\/)(kustomization\.ya?ml|Kustomization)$/

const BUILDERS = [
  ['kustomize', 'build'],
  ['kubectl', 'kustomize'],
] as const

/**
 * Reads the paths that a kustomization refers to. Invalid YAML gives none, since kustomize reports that when it
 * builds.
 */
export function parseKustomization(text: string, file: string): Kustomization {
  const document = parseDocument(text, { uniqueKeys: false })
  const root: unknown = document.errors.length > 0 ? undefined : document.toJS()
  const itemsOf = (...keys: string[]): unknown[] => keys.flatMap((key) => listAt(root, [key]))
  const paths = (entries: unknown[]): string[] =>
    entries
      .map((entry) => (typeof entry === 'string' ? entry : textAt(entry, ['path'])))
      .flatMap((path) => (path ? [resolve(dirname(file), path)] : []))
  const generated = itemsOf('configMapGenerator', 'secretGenerator')
    .flatMap((generator) => [...listAt(generator, ['files']), ...listAt(generator, ['envs'])])
    .map((entry) => String(entry).replace(/^[^=]*=/, ''))
  return {
    file,
    isComponent: textAt(root, ['kind']) === 'Component',
    resources: paths(itemsOf('resources', 'bases', 'components')),
    inputs: paths([
      ...itemsOf('patches', 'patchesStrategicMerge', 'patchesJson6902', 'replacements'),
      ...itemsOf('transformers', 'generators', 'validators', 'configurations'),
      ...itemsOf('helmCharts').map((chart) => textAt(chart, ['valuesFile'])),
      valueAt(root, ['openapi']),
      ...generated,
    ]),
  }
}

/** Returns the kustomizations to build, which are those that no other includes. */
export function rootKustomizations(all: Kustomization[]): Kustomization[] {
  const included = new Set(all.flatMap(({ resources, inputs }) => [...resources, ...inputs]))
  return all.filter(
    ({ file, isComponent, isExcluded }) =>
      !isComponent && !isExcluded && !included.has(resolve(dirname(file))),
  )
}

/** Runs kustomize and parses its output. Each object is located at the kustomization, since it has no file of its own. */
export async function buildKustomization(
  file: string,
  cancelSignal: AbortSignal | undefined,
): Promise<ManifestSet> {
  for (const [program, verb] of BUILDERS) {
    const { code, failed, stdout, stderr } = await execa(program, [verb, resolve(dirname(file))], {
      reject: false,
      cancelSignal,
    })
    cancelSignal?.throwIfAborted()
    if (code === 'ENOENT') continue
    if (failed) {
      const cause = stderr.split('\n').findLast((line) => /^error/i.test(line)) ?? stderr
      const message = `${program} cannot build it: ${cause.slice(0, 600)}\nFix that, or leave it out with --exclude.`
      return { manifests: [], skipped: 0, problems: [{ file, message }] }
    }
    const { manifests, problems } = parseManifests(stdout, file)
    return {
      manifests: manifests.map(({ lineOf, ...located }) => ({ ...located, line: 1, isGenerated: true })),
      skipped: 0,
      problems: problems.map(({ message }) => ({ file, message: `In what it builds: ${message}` })),
    }
  }
  throw new ShipstepError('--kustomize needs kustomize or kubectl', 'Put one of them on the PATH.')
}
