import { dirname, resolve } from 'node:path'
import { parseDocument } from 'yaml'
import { listAt, textAt, valueAt } from '../value-at.ts'

export interface Kustomization {
  file: string
  /** A component cannot be built alone. */
  isComponent: boolean
  isExcluded?: boolean
  /** The absolute paths of the files and folders that it builds on. */
  resources: string[]
  /** Likewise of its patches, its generators' inputs and its plugins' settings. */
  inputs: string[]
}

export const KUSTOMIZATION_FILE = /(^|\/)(kustomization\.ya?ml|Kustomization)$/

/** A broken one names nothing. kustomize itself reports the fault, when it builds it. */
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

/** Those to build: the ones that no other includes. */
export function outermost(all: Kustomization[]): Kustomization[] {
  const included = new Set(all.flatMap(({ resources, inputs }) => [...resources, ...inputs]))
  return all.filter(
    ({ file, isComponent, isExcluded }) =>
      !isComponent && !isExcluded && !included.has(resolve(dirname(file))),
  )
}
