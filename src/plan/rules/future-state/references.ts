import { parseCrd } from '../../../objects/crd.ts'
import {
  CLAIMS,
  CONFIG_MAPS,
  CRDS,
  isKind,
  SECRETS,
  SERVICES,
  STATEFUL_SETS,
  WORKLOAD_KINDS,
} from '../../../objects/kinds.ts'
import {
  type GroupKind,
  idOf,
  isRecord,
  keyOf,
  type Manifest,
  type ObjectId,
  objectId,
} from '../../../objects/object.ts'
import { listAt, textAt, valueAt } from '../../../objects/value-at.ts'
import { containersOf, podTemplateOf } from '../../../objects/workload.ts'
import { failsClosed, webhooksIn } from '../../diff/webhooks.ts'

/**
 * How much a referrer needs its target. Without a `required` one it cannot work, and without an `expected` one it
 * might not. A `helpful` one matters only if it has existed so far, since charts often name one that nobody has made.
 * An `optional` one never matters.
 */
export type Necessity = 'required' | 'expected' | 'helpful' | 'optional'

export interface Reference {
  target: ObjectId
  /** A key of a Secret or a ConfigMap, or the name or number of a Service's port. */
  part?: string
  need: Necessity
  /** A container reads the data only once, when it starts. */
  isReadAtStart: boolean
}

type Node = Record<string, unknown>

interface ReferenceField {
  /** The path to the map that names the target. Lists on the way are gone through. */
  at: string
  to: GroupKind
  /** The key in that map that has the target's name. */
  name?: string
  /** The paths from that map to the parts, and the part that is meant if it names none. */
  parts?: string[]
  defaultPart?: string
  need?: Necessity | ((referrer: Manifest, holder: Node) => Necessity)
}

const kind = (kind: string, group = ''): GroupKind => ({ group, kind })

const STORAGE_CLASS = kind('StorageClass', 'storage.k8s.io')
const [KEY, ITEMS] = [['key'], ['items.key']]

const CONTAINER_FIELDS: ReferenceField[] = [
  { at: 'env.valueFrom.secretKeyRef', to: SECRETS, parts: KEY },
  { at: 'env.valueFrom.configMapKeyRef', to: CONFIG_MAPS, parts: KEY },
  { at: 'envFrom.secretRef', to: SECRETS },
  { at: 'envFrom.configMapRef', to: CONFIG_MAPS },
]
const VOLUME_FIELDS: ReferenceField[] = [
  { at: 'secret', to: SECRETS, name: 'secretName', parts: ITEMS },
  { at: 'configMap', to: CONFIG_MAPS, parts: ITEMS },
  { at: 'projected.sources.secret', to: SECRETS, parts: ITEMS },
  { at: 'projected.sources.configMap', to: CONFIG_MAPS, parts: ITEMS },
  { at: 'csi.nodePublishSecretRef', to: SECRETS },
  { at: 'persistentVolumeClaim', to: CLAIMS, name: 'claimName' },
  { at: 'ephemeral.volumeClaimTemplate.spec', to: STORAGE_CLASS, name: 'storageClassName', need: 'expected' },
]
const POD_FIELDS: ReferenceField[] = [
  { at: '', to: kind('ServiceAccount'), name: 'serviceAccountName' },
  // The deprecated `serviceAccount` counts if `serviceAccountName` is absent, and the server keeps it when a manifest
  // drops only the latter.
  {
    at: '',
    to: kind('ServiceAccount'),
    name: 'serviceAccount',
    need: (_, spec) => (spec.serviceAccountName ? 'optional' : 'required'),
  },
  { at: '', to: kind('PriorityClass', 'scheduling.k8s.io'), name: 'priorityClassName' },
  { at: '', to: kind('RuntimeClass', 'node.k8s.io'), name: 'runtimeClassName' },
  { at: 'imagePullSecrets', to: SECRETS, need: 'helpful' },
]

const TO_SERVICE = { to: SERVICES, parts: ['port'], defaultPart: '443' }
const TO_BACKEND = { to: SERVICES, parts: ['port.name', 'port.number'], need: backendNeed }
const WEBHOOK_FIELDS: ReferenceField[] = [
  { at: 'webhooks.clientConfig.service', ...TO_SERVICE, need: webhookNeed },
]
const FIELDS_BY_KIND: [GroupKind, ReferenceField[]][] = [
  [kind('ValidatingWebhookConfiguration', 'admissionregistration.k8s.io'), WEBHOOK_FIELDS],
  [kind('MutatingWebhookConfiguration', 'admissionregistration.k8s.io'), WEBHOOK_FIELDS],
  [kind('APIService', 'apiregistration.k8s.io'), [{ at: 'spec.service', ...TO_SERVICE }]],
  [CRDS, [{ at: 'spec.conversion.webhook.clientConfig.service', ...TO_SERVICE, need: conversionNeed }]],
  [
    kind('Ingress', 'networking.k8s.io'),
    [
      { at: 'spec.rules.http.paths.backend.service', ...TO_BACKEND },
      { at: 'spec.defaultBackend.service', ...TO_BACKEND },
      { at: 'spec.tls', to: SECRETS, name: 'secretName', need: 'helpful' },
      {
        at: 'spec',
        to: kind('IngressClass', 'networking.k8s.io'),
        name: 'ingressClassName',
        need: 'expected',
      },
    ],
  ],
  [CLAIMS, [{ at: 'spec', to: STORAGE_CLASS, name: 'storageClassName', need: classNeed }]],
  [
    STATEFUL_SETS,
    [{ at: 'spec.volumeClaimTemplates.spec', to: STORAGE_CLASS, name: 'storageClassName', need: 'expected' }],
  ],
]

// The objects that Kubernetes creates in every namespace.
const ALWAYS_THERE =
  /^\/(ServiceAccount\/[^/]*\/default|ConfigMap\/[^/]*\/(kube-root|openshift-service)-ca\.crt)$/
const known = new WeakMap<Manifest, Reference[]>()

export function referencesOf(referrer: Manifest | undefined): Reference[] {
  if (!referrer) return []
  const cached = known.get(referrer)
  if (cached) return cached
  const rows = FIELDS_BY_KIND.flatMap(([kind, rows]) => (isKind(idOf(referrer), kind) ? rows : []))
  const references = [...findReferences(rows, referrer, referrer), ...podReferences(referrer)].filter(
    ({ target }) => !ALWAYS_THERE.test(keyOf(target)),
  )
  known.set(referrer, references)
  return references
}

/** The kinds whose objects may go on needing one of this kind. */
export function kindsReferringTo(target: GroupKind): GroupKind[] {
  const refers = (rows: ReferenceField[]): boolean => rows.some(({ to }) => isKind(target, to))
  const ofPods = refers([...CONTAINER_FIELDS, ...VOLUME_FIELDS, ...POD_FIELDS]) ? WORKLOAD_KINDS : []
  return [
    ...ofPods,
    ...FIELDS_BY_KIND.flatMap(([kind, rows]) => (refers(rows) && !isKind(kind, ...ofPods) ? kind : [])),
  ]
}

export function refersTo(referrer: Manifest | undefined, id: ObjectId): boolean {
  return referencesOf(referrer).some(({ target }) => target.name === id.name && keyOf(target) === keyOf(id))
}

/** The keys of a Secret or a ConfigMap, or the names and numbers of a Service's ports. */
export function partsOf(object: Manifest): string[] {
  const keys = ['data', 'stringData', 'binaryData'].flatMap((field) => Object.keys(object[field] ?? {}))
  const filledIn =
    object.type === 'kubernetes.io/service-account-token' ? ['token', 'ca.crt', 'namespace'] : []
  const ports = ['name', 'port'].flatMap((field) => textsAt(object, `spec.ports.${field}`))
  return [...keys, ...filledIn, ...ports]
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

function podReferences(workload: Manifest): Reference[] {
  const spec = podTemplateOf(workload)?.spec
  const containers = containersOf(workload)
  const mounts = containers.flatMap((container) =>
    ['volumeMounts', 'volumeDevices'].flatMap((it) => nodesAt(container, it)),
  )
  const ownClaims = textsAt(workload, 'spec.volumeClaimTemplates.metadata.name')
  const ofVolume = (volume: Node): Reference[] => {
    const uses = mounts.filter(({ name }) => name === volume.name)
    // The kubelet sets up no volume that nothing mounts, but the scheduler still wants its claim.
    if (ownClaims.includes(String(volume.name)) || (uses.length === 0 && !volume.persistentVolumeClaim))
      return []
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
    ...containers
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
  return rows.flatMap(({ at, to, name = 'name', parts = [], defaultPart, need = 'required' }) =>
    nodesAt(root, at).flatMap((holder) => {
      const targetName = textAt(holder, [name])
      const namespace = to.kind.endsWith('Class')
        ? ''
        : (textAt(holder, ['namespace']) ?? referrer.metadata.namespace ?? '')
      if (!targetName) return []
      const named = parts.flatMap((path) => textsAt(holder, path))
      return (named.length > 0 ? named : [defaultPart]).map((part) => ({
        target: objectId(to, namespace, targetName),
        part,
        need:
          holder.optional === true ? 'optional' : typeof need === 'string' ? need : need(referrer, holder),
        isReadAtStart: false,
      }))
    }),
  )
}

function webhookNeed(configuration: Manifest, service: Node): Necessity {
  const webhook = webhooksIn(configuration).find((it) => valueAt(it, ['clientConfig', 'service']) === service)
  return webhook && !failsClosed(webhook) ? 'expected' : 'required'
}

/**
 * A CRD needs its conversion Service only if it has several versions. Many single-version CRDs name a Service that
 * never existed.
 */
function conversionNeed(crd: Manifest): Necessity {
  const inUse = parseCrd(crd)?.versions.filter(({ served, storage }) => served || storage) ?? []
  const versions = new Set([...inUse.map(({ name }) => name), ...listAt(crd, ['status', 'storedVersions'])])
  return versions.size > 1 ? 'required' : 'optional'
}

/** A backend with the port `use-annotation` names no Service: AWS's controller looks it up in an annotation. */
function backendNeed(_ingress: Manifest, service: Node): Necessity {
  return valueAt(service, ['port', 'name']) === 'use-annotation' ? 'optional' : 'required'
}

function classNeed(claim: Manifest): Necessity {
  return textAt(claim, ['spec', 'volumeName']) ? 'optional' : 'expected'
}

function valuesAt(root: unknown, path: string): unknown[] {
  return path
    .split('.')
    .filter(Boolean)
    .reduce<unknown[]>((nodes, key) => nodes.flatMap((node) => valueAt(node, [key]) ?? []), [root])
}

function nodesAt(root: unknown, path: string): Node[] {
  return valuesAt(root, path).filter(isRecord)
}

function textsAt(root: unknown, path: string): string[] {
  return valuesAt(root, path).map(String).filter(Boolean)
}
