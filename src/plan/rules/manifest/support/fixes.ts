import { ownSyncOptions, SYNC_OPTIONS_ANNOTATION } from '../../../../clients/argocd/apply-mode.ts'
import { descriptionBytes, pathTo } from '../../../../objects/fields/annotation-size.ts'
import { isCrd } from '../../../../objects/kinds.ts'
import type { DocumentPath } from '../../../../objects/manifests/documents.ts'
import type { LocatedManifest } from '../../../../objects/manifests/parse.ts'
import { idOf } from '../../../../objects/object.ts'
import { textAt } from '../../../../objects/value-at.ts'
import { formatBytes, shellCommand } from '../../../../util/text.ts'
import { STDIN } from '../../../sources/manifests/read.ts'
import type { AppliedManifest } from './rule.ts'

export function jqPath(path: DocumentPath): string {
  return path.reduce<string>(pathTo, '')
}

/** Advice, followed by a yq command that carries it out where the object has a file of its own. */
export function editFix({ source }: AppliedManifest, advice: string, edit: string): string {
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
  // Select documents with `items` first, since yq would create that key, and kubectl takes any document that has it for
  // a list.
  return `${isListItem ? 'select(has("items")) | .items[] | ' : ''}select(${tests.join(' and ')})`
}

/** How to take an object off client-side apply. */
export function serverSideFix({ source, delivery, manifest }: AppliedManifest): string {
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

/** Returns the manifest's file as a command argument. A manifest that was piped in or rendered has none. */
function fileOf({ file, defaultNamespace, isGenerated }: LocatedManifest): string | undefined {
  if (file === STDIN || isGenerated || defaultNamespace !== undefined) return undefined
  return file.startsWith('-') ? `./${file}` : file
}

export function describeLargestFields({ manifest, largestFields }: AppliedManifest): string {
  const fields = largestFields.map((field) => `${field.path} (${formatBytes(field.bytes)})`)
  const prose = isCrd(idOf(manifest)) ? descriptionBytes(manifest.spec) : 0
  return `Largest: ${fields.join(', ')}.${prose > 0 ? ` Descriptions take ${formatBytes(prose)}.` : ''}`
}
