import { ownSyncOptions, SYNC_OPTIONS_ANNOTATION } from '../../../../clients/argocd/apply-mode.ts'
import { pathTo } from '../../../../objects/fields/annotation-size.ts'
import type { DocumentPath } from '../../../../objects/manifests/documents.ts'
import type { LocatedManifest } from '../../../../objects/manifests/parse.ts'
import { textAt } from '../../../../objects/value-at.ts'
import { shellCommand } from '../../../../util/text.ts'
import { STDIN } from '../../../sources/manifests/read.ts'
import type { Subject } from './subject.ts'

export function jqPath(path: DocumentPath): string {
  return path.reduce<string>(pathTo, '')
}

/** Advice, followed by a yq command that carries it out where the object has a file of its own. */
export function editFix({ source }: Subject, advice: string, edit: string): string {
  const file = fileOf(source)
  if (!file) return advice
  return `${advice}\n${shellCommand(['yq', '-i', `with(${selectorOf(source)}; ${edit})`, file])}`
}

function selectorOf({ manifest: { kind, metadata }, isListItem }: LocatedManifest): string {
  const generateName = textAt(metadata, ['generateName'])
  const same = (field: string, value: string | null): string => `${field} == ${JSON.stringify(value)}`
  const tests = [
    // The items of a typed list may leave out their kind.
    same(isListItem ? `(.kind // ${JSON.stringify(kind)})` : '.kind', kind),
    generateName ? same('.metadata.generateName', generateName) : same('.metadata.name', metadata.name),
    same('.metadata.namespace', metadata.namespace ?? null),
  ]
  // yq creates `items` wherever it looks for it, and kubectl takes any document with `items` for a list.
  return `${isListItem ? 'select(has("items")) | .items[] | ' : ''}select(${tests.join(' and ')})`
}

/** How to take an object off client-side apply. */
export function serverSideFix({ source, delivery, manifest }: Subject): string {
  const own = ownSyncOptions(manifest.metadata.annotations)
  if (delivery.applier === 'kubectl') {
    const namespace = delivery.namespace ? [`--namespace=${delivery.namespace}`] : []
    const apply = shellCommand([
      'kubectl',
      'apply',
      '--server-side',
      ...namespace,
      '-f',
      fileOf(source) ?? '-',
    ])
    return `Apply it server-side, and check it with --applier kubectl-ssa:\n${apply}`
  }
  const options = [...own.filter((option) => !option.startsWith('ServerSideApply=')), 'ServerSideApply=true']
  return `Have Argo CD apply it server-side. Set this in its metadata.annotations:\n${SYNC_OPTIONS_ANNOTATION}: ${JSON.stringify(options.join(','))}`
}

/** The file as an argument. What was piped in or rendered by Helm has none. */
function fileOf({ file, defaultNamespace, isGenerated }: LocatedManifest): string | undefined {
  if (file === STDIN || isGenerated || defaultNamespace !== undefined) return undefined
  return file.startsWith('-') ? `./${file}` : file
}
