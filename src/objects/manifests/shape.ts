import { isRecord, type Manifest, type Metadata } from '../object.ts'
import { type DocumentPath, ManifestSyntaxError } from './documents.ts'

const HOOK_ANNOTATIONS = ['argocd.argoproj.io/hook', 'helm.sh/hook']

/** Whether the document is meant as a Kubernetes object, unlike Helm values, a Chart.yaml or a kustomization. */
export function looksLikeManifest(document: unknown): document is Record<string, unknown> {
  if (!isRecord(document) || !('kind' in document || 'apiVersion' in document)) return false
  if (stringOrEmpty(document.apiVersion).startsWith('kustomize.config.k8s.io/')) return false
  if ('metadata' in document || 'items' in document) return true
  // A manifest with misspelt metadata must be reported as broken, and not skipped as some other file.
  return 'kind' in document && 'apiVersion' in document && ('spec' in document || 'data' in document)
}

/** The objects in a document. For kubectl, whatever has `items` is a list. */
export function expandList(document: Record<string, unknown>): { object: unknown; at: DocumentPath }[] {
  if (!('items' in document)) return [{ object: document, at: [] }]
  const items = document.items ?? []
  if (!Array.isArray(items)) throw new ManifestSyntaxError('"items" is not a list. Make it one.', ['items'])
  const implied = { apiVersion: document.apiVersion, kind: stringOrEmpty(document.kind).replace(/List$/, '') }
  return items.map((item: unknown, index) => ({
    object: isRecord(item) && !item.kind && !item.apiVersion ? { ...item, ...implied } : item,
    at: ['items', index],
  }))
}

/** Refuses what kubectl cannot decode, and drops the nulls that kubectl reads as absent. */
export function toManifest(object: unknown, at: DocumentPath): Manifest {
  if (!isRecord(object)) throw new ManifestSyntaxError('This item is not an object. Remove it.', at)
  if (at.length > 0 && Array.isArray(object.items)) {
    throw new ManifestSyntaxError('kubectl takes no list inside a list. Move its items up.', at)
  }
  const text = (value: unknown, ...path: string[]): string => {
    if (typeof value === 'string' && value !== '') return value
    const fault = (value ?? '') === '' ? 'is missing. Add it' : 'is not a string. Put it in quotes'
    throw new ManifestSyntaxError(`${path.join('.')} ${fault}.`, [...at, ...path])
  }
  const kind = text(object.kind, 'kind')
  // No rule would recognise a kind with a stray character, so the manifest would pass unchecked.
  if (!/^[a-z][a-z\d-]*$/i.test(kind)) {
    throw new ManifestSyntaxError('kind may hold only ASCII letters, digits and "-". Fix its spelling.', [
      ...at,
      'kind',
    ])
  }
  const { name, namespace, annotations, ...rest } = isRecord(object.metadata) ? object.metadata : {}
  stringMap(rest.labels, 'labels', at)
  const own = stringMap(annotations, 'annotations', at)
  return {
    ...object,
    apiVersion: text(object.apiVersion, 'apiVersion'),
    kind,
    metadata: {
      name: text(name ?? hookName(rest.generateName, own), 'metadata', 'name'),
      ...((namespace ?? '') !== '' && { namespace: text(namespace, 'metadata', 'namespace') }),
      ...(own && { annotations: own }),
      ...rest,
    },
  }
}

/**
 * Returns a string as it is, and '' for anything else. String() would expand YAML aliases before their size is
 * checked.
 */
function stringOrEmpty(value: unknown): string {
  return typeof value === 'string' ? value : ''
}

/**
 * Returns a placeholder name for a hook that has only `generateName`. That is allowed, since hooks are created and not
 * applied.
 */
function hookName(generateName: unknown, annotations: Record<string, string> = {}): string | undefined {
  return isHook({ annotations }) && typeof generateName === 'string' ? `${generateName}xxxxx` : undefined
}

/** Whether the object is a hook of Helm or of Argo CD. */
export function isHook({ annotations = {} }: Pick<Metadata, 'annotations'>): boolean {
  return HOOK_ANNOTATIONS.some((key) => key in annotations)
}

function stringMap(map: unknown, field: string, at: DocumentPath): Record<string, string> | undefined {
  if (map === undefined || map === null) return undefined
  const path = [...at, 'metadata', field]
  if (!isRecord(map))
    throw new ManifestSyntaxError(`metadata.${field} is not a map. Write "key: value" lines.`, path)
  return Object.fromEntries(
    Object.entries(map).map(([key, value]) => {
      if (typeof value === 'string' || value === null) return [key, value ?? '']
      throw new ManifestSyntaxError(`A value in metadata.${field} is not a string. Put it in quotes.`, [
        ...path,
        key,
      ])
    }),
  )
}
