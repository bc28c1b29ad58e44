import { isBuiltIn, isKind, VOLUMES } from '../../../objects/kinds.ts'
import {
  type GroupKind,
  groupOf,
  idOf,
  keyOf,
  type Manifest,
  type ObjectId,
  objectId,
} from '../../../objects/object.ts'
import { type Node, nodesAt, textAt, textsAt } from '../../../objects/value-at.ts'
import { containersIn, mountsIn, podSpecsOf } from '../../../objects/workload.ts'
import { cached } from '../../../util/lazy.ts'
import {
  CONTAINER_FIELDS,
  FIELDS_BY_KIND,
  type Necessity,
  POD_FIELDS,
  type ReferenceField,
  VOLUME_FIELDS,
} from './reference-fields.ts'

export interface Reference {
  target: ObjectId
  /** A key of a Secret or a ConfigMap, the name or number of a Service's port, or a Gateway's listener. */
  part?: string
  need: Necessity
  /** A container reads the data only once, when it starts. */
  isReadAtStart: boolean
}

// The objects that Kubernetes creates in every namespace.
const ALWAYS_THERE =
  /^\/(ServiceAccount\/[^/]*\/default|ConfigMap\/[^/]*\/(kube-root|openshift-service)-ca\.crt)$/
const known = new WeakMap<Manifest, Reference[]>()

export function referencesOf(referrer: Manifest | undefined): Reference[] {
  if (!referrer) return []
  return cached(known, referrer, () => {
    const rows = FIELDS_BY_KIND.flatMap(([kinds, rows]) => (isKind(idOf(referrer), ...kinds) ? rows : []))
    return [
      ...findReferences(rows, referrer, referrer),
      ...podSpecsOf(referrer).flatMap((spec) => podReferences(spec, referrer)),
    ].filter(({ target }) => !ALWAYS_THERE.test(keyOf(target)))
  })
}

/**
 * The kinds whose objects may go on needing one of this kind. PersistentVolumes are left out, since a cluster has too
 * many to list them for every Secret.
 */
export function kindsReferringTo(target: GroupKind, kindsWithPods: GroupKind[]): GroupKind[] {
  const refers = (rows: ReferenceField[]): boolean => rows.some(({ to }) => isKind(target, ...[to].flat()))
  const ofPods = refers([...CONTAINER_FIELDS, ...VOLUME_FIELDS, ...POD_FIELDS]) ? kindsWithPods : []
  const others = FIELDS_BY_KIND.flatMap(([kinds, rows]) => (refers(rows) ? kinds : []))
  return [...ofPods, ...others.filter((kind) => !isKind(kind, VOLUMES, ...ofPods))]
}

export function refersTo(referrer: Manifest | undefined, id: ObjectId): boolean {
  return referencesOf(referrer).some(({ target }) => target.name === id.name && keyOf(target) === keyOf(id))
}

/** All that a reference can name as its `part` in this object. */
export function partsOf(object: Manifest): string[] {
  const keys = ['data', 'stringData', 'binaryData'].flatMap((field) => Object.keys(object[field] ?? {}))
  const filledIn =
    object.type === 'kubernetes.io/service-account-token' ? ['token', 'ca.crt', 'namespace'] : []
  const entries = ['ports.name', 'ports.port', 'listeners.name'].flatMap((it) => textsAt(object.spec, it))
  return [...keys, ...filledIn, ...entries]
}

export function provides(object: Manifest | undefined, { part }: Reference): boolean {
  if (!object || part === undefined) return object !== undefined
  return textAt(object, ['spec', 'type']) === 'ExternalName' || partsOf(object).includes(part)
}

/**
 * Whether the reference names the Service's `targetPort`. ingress-nginx accepts that as a backend port, and other
 * controllers do not.
 */
export function isTargetPort(service: Manifest | undefined, { part = '' }: Reference): boolean {
  return textsAt(service, 'spec.ports.targetPort').includes(part)
}

function podReferences(spec: Node, workload: Manifest): Reference[] {
  const ownClaims = textsAt(workload, 'spec.volumeClaimTemplates.metadata.name')
  const ofVolume = (volume: Node): Reference[] => {
    const uses = mountsIn(spec, volume.name)
    // The kubelet sets up no volume that nothing mounts, but the scheduler still wants its claim. An operator may
    // mount one in a container of its own.
    const isUnused = uses.length === 0 && !volume.persistentVolumeClaim && isBuiltIn(idOf(workload).group)
    if (isUnused || ownClaims.includes(String(volume.name))) return []
    const whole = findReferences(VOLUME_FIELDS, volume, workload)
    // A file that is mounted with `subPath` is never updated, so it counts as read at the start.
    const files = uses.flatMap(({ subPath }) =>
      whole.map((it) => ({
        ...it,
        part: dataKeyForSubPath(volume, subPath),
        need: 'optional' as const,
        isReadAtStart: true,
      })),
    )
    return [...whole, ...files.filter(({ part }) => part !== undefined)]
  }
  return [
    ...findReferences(POD_FIELDS, spec, workload),
    ...containersIn(spec)
      .flatMap((it) => findReferences(CONTAINER_FIELDS, it, workload))
      .map((it) => ({ ...it, isReadAtStart: true })),
    ...nodesAt(spec, 'volumes').flatMap(ofVolume),
  ]
}

function dataKeyForSubPath(volume: Node, file: unknown): string | undefined {
  const items = VOLUME_FIELDS.flatMap(({ at }) => nodesAt(volume, `${at}.items`))
  const key = items.find(({ path }) => path === file)?.key ?? file
  return typeof key === 'string' && key !== '' ? key : undefined
}

function findReferences(rows: ReferenceField[], root: unknown, referrer: Manifest): Reference[] {
  return rows.flatMap((row) =>
    nodesAt(root, row.at).flatMap((holder) => {
      const { parts = [], defaultPart, need = 'required' } = row
      const target = targetOf(row, holder, referrer)
      if (!target) return []
      const named = parts.flatMap((path) => textsAt(holder, path))
      return (named.length > 0 ? named : [defaultPart]).map((part) => ({
        target,
        part,
        need:
          holder.optional === true ? 'optional' : typeof need === 'string' ? need : need(referrer, holder),
        isReadAtStart: false,
      }))
    }),
  )
}

/** Returns the object that a map names. */
export function targetOf(
  { to, isOpen, name = 'name' }: Omit<ReferenceField, 'at'>,
  holder: Node,
  referrer: Manifest,
): ObjectId | undefined {
  const kind = Array.isArray(to) ? kindNamedBy(holder, to) : to
  const targetName = textAt(holder, [name])
  if (!targetName || !(isOpen || isKind(kind, ...[to].flat()))) return undefined
  if (/Class$|^ClusterRole$/.test(kind.kind)) return objectId(kind, '', targetName)
  const namespace =
    textAt(holder, ['namespace']) ?? textAt(holder, ['secretNamespace']) ?? referrer.metadata.namespace
  return namespace ? objectId(kind, namespace, targetName) : undefined
}

function kindNamedBy(holder: Node, usual: GroupKind[]): GroupKind {
  const kind = textAt(holder, ['kind']) ?? usual[0]?.kind ?? ''
  const group =
    textAt(holder, ['group']) ?? textAt(holder, ['apiGroup']) ?? groupOf(textAt(holder, ['apiVersion']) ?? '')
  return { kind, group: group || (usual.find((it) => it.kind === kind)?.group ?? '') }
}
