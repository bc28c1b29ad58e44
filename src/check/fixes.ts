import { ownSyncOptions, SYNC_OPTIONS_ANNOTATION } from '../argocd/apply-mode.ts'
import { commandLine } from '../command-line.ts'
import { pathTo } from '../fields/annotation-size.ts'
import type { FieldPath } from '../manifests/bad-input.ts'
import type { LocatedManifest } from '../manifests/parse.ts'
import { STDIN } from '../manifests/read.ts'
import type { Subject } from './subject.ts'

export function jqPath(path: FieldPath): string {
  return path.reduce<string>(pathTo, '')
}

/** Advice, followed by a yq command that carries it out where the object has a file of its own. */
export function editFix({ source, id }: Subject, advice: string, edit: string): string {
  const file = fileOf(source)
  if (!file) return advice
  const { namespace } = source.manifest.metadata
  const tests = Object.entries({ kind: id.kind, 'metadata.name': id.name, 'metadata.namespace': namespace })
    .filter(([, value]) => value !== undefined)
    .map(([field, value]) => `.${field} == ${JSON.stringify(value)}`)
  const expression = `with((., .items[]?) | select(${tests.join(' and ')}); ${edit})`
  return `${advice}\n${commandLine(['yq', '-i', expression, file])}`
}

/** How to take an object off client-side apply. */
export function serverSideFix({ source, delivery, manifest }: Subject): string {
  const own = ownSyncOptions(manifest.metadata.annotations)
  if (delivery.applier === 'kubectl') {
    const namespace = delivery.namespace ? [`--namespace=${delivery.namespace}`] : []
    const apply = commandLine([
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
function fileOf({ file, defaultNamespace }: LocatedManifest): string | undefined {
  if (file === STDIN || defaultNamespace !== undefined) return undefined
  return file.startsWith('-') ? `./${file}` : file
}
