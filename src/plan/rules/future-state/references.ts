import { parseCrd } from '../../../objects/crd.ts'
import { isKind, SERVICES, WORKLOAD_KINDS } from '../../../objects/kinds.ts'
import {
  type GroupKind,
  idOf,
  isRecord,
  keyOf,
  type Manifest,
  type ObjectId,
} from '../../../objects/object.ts'
import { listAt, textAt, valueAt } from '../../../objects/value-at.ts'
import { containersOf, podTemplateOf } from '../../../objects/workload.ts'
import { failsClosed, webhooksIn } from '../../diff/webhooks.ts'

/**
 * What follows if the target is not there. `required`: the referrer cannot work. `expected`: it may not. `helpful`: it
 * may not if it has had it so far, but charts often name one that nobody has made. `optional`: nothing.
 */
export type Need = 'required' | 'expected' | 'helpful' | 'optional'

export interface Reference {
  target: ObjectId
  /** A key of a Secret or a ConfigMap, or the name or number of a Service's port. */
  part?: string
  need: Need
  /** A container gets the data once, as it starts. */
  isReadAtStart: boolean
}

type Node = Record<string, unknown>

interface Row {
  /** The path to the map that names the target. Lists on the way are gone through. */
  at: string
  to: GroupKind
  /** The key in that map that has the target's name. */
  name?: string
  /** The paths from that map to the parts, and the part that is meant if it names none. */
  parts?: string[]
  defaultPart?: string
  need?: Need | ((referrer: Manifest, holder: Node) => Need)
}

const kind = (kind: string, group = ''): GroupKind => ({ group, kind })
export const SECRET = kind('Secret')
export const CONFIG_MAP = kind('ConfigMap')
export const CLAIM = kind('PersistentVolumeClaim')
const STORAGE_CLASS = kind('StorageClass', 'storage.k8s.io')
const [KEY, ITEMS] = [['key'], ['items.key']]

const OF_CONTAINERS: Row[] = [
  { at: 'env.valueFrom.secretKeyRef', to: SECRET, parts: KEY },
  { at: 'env.valueFrom.configMapKeyRef', to: CONFIG_MAP, parts: KEY },
  { at: 'envFrom.secretRef', to: SECRET },
  { at: 'envFrom.configMapRef', to: CONFIG_MAP },
]
const OF_VOLUMES: Row[] = [
  { at: 'secret', to: SECRET, name: 'secretName', parts: ITEMS },
  { at: 'configMap', to: CONFIG_MAP, parts: ITEMS },
  { at: 'projected.sources.secret', to: SECRET, parts: ITEMS },
  { at: 'projected.sources.configMap', to: CONFIG_MAP, parts: ITEMS },
  { at: 'csi.nodePublishSecretRef', to: SECRET },
  { at: 'persistentVolumeClaim', to: CLAIM, name: 'claimName' },
  { at: 'ephemeral.volumeClaimTemplate.spec', to: STORAGE_CLASS, name: 'storageClassName', need: 'expected' },
]
const OF_PODS: Row[] = [
  { at: '', to: kind('ServiceAccount'), name: 'serviceAccountName' },
  // The older field counts where the newer is absent. The server keeps it when a manifest drops only the newer.
  {
    at: '',
    to: kind('ServiceAccount'),
    name: 'serviceAccount',
    need: (_, spec) => (spec.serviceAccountName ? 'optional' : 'required'),
  },
  { at: '', to: kind('PriorityClass', 'scheduling.k8s.io'), name: 'priorityClassName' },
  { at: '', to: kind('RuntimeClass', 'node.k8s.io'), name: 'runtimeClassName' },
  { at: 'imagePullSecrets', to: SECRET, need: 'helpful' },
]

const TO_SERVICE = { to: SERVICES, parts: ['port'], defaultPart: '443' }
const TO_BACKEND = { to: SERVICES, parts: ['port.name', 'port.number'], need: backendNeed }
const OF_WEBHOOKS: Row[] = [{ at: 'webhooks.clientConfig.service', ...TO_SERVICE, need: webhookNeed }]
const OF_KINDS: [GroupKind, Row[]][] = [
  [kind('ValidatingWebhookConfiguration', 'admissionregistration.k8s.io'), OF_WEBHOOKS],
  [kind('MutatingWebhookConfiguration', 'admissionregistration.k8s.io'), OF_WEBHOOKS],
  [kind('APIService', 'apiregistration.k8s.io'), [{ at: 'spec.service', ...TO_SERVICE }]],
  [
    kind('CustomResourceDefinition', 'apiextensions.k8s.io'),
    [{ at: 'spec.conversion.webhook.clientConfig.service', ...TO_SERVICE, need: conversionNeed }],
  ],
  [
    kind('Ingress', 'networking.k8s.io'),
    [
      { at: 'spec.rules.http.paths.backend.service', ...TO_BACKEND },
      { at: 'spec.defaultBackend.service', ...TO_BACKEND },
      { at: 'spec.tls', to: SECRET, name: 'secretName', need: 'helpful' },
      {
        at: 'spec',
        to: kind('IngressClass', 'networking.k8s.io'),
        name: 'ingressClassName',
        need: 'expected',
      },
    ],
  ],
  [CLAIM, [{ at: 'spec', to: STORAGE_CLASS, name: 'storageClassName', need: classNeed }]],
  [
    kind('StatefulSet', 'apps'),
    [{ at: 'spec.volumeClaimTemplates.spec', to: STORAGE_CLASS, name: 'storageClassName', need: 'expected' }],
  ],
]

// Kubernetes puts these in every namespace.
const ALWAYS_THERE =
  /^\/(ServiceAccount\/[^/]*\/default|ConfigMap\/[^/]*\/(kube-root|openshift-service)-ca\.crt)$/
const known = new WeakMap<Manifest, Reference[]>()

export function referencesOf(referrer: Manifest | undefined): Reference[] {
  if (!referrer) return []
  const cached = known.get(referrer)
  if (cached) return cached
  const rows = OF_KINDS.flatMap(([kind, rows]) => (isKind(idOf(referrer), kind) ? rows : []))
  const references = [...follow(rows, referrer, referrer), ...ofPods(referrer)].filter(
    ({ target }) => !ALWAYS_THERE.test(keyOf(target)),
  )
  known.set(referrer, references)
  return references
}

/** The kinds whose objects may go on needing one of this kind. */
export function kindsReferringTo(target: GroupKind): GroupKind[] {
  const refers = (rows: Row[]): boolean => rows.some(({ to }) => isKind(target, to))
  const ofPods = refers([...OF_CONTAINERS, ...OF_VOLUMES, ...OF_PODS]) ? WORKLOAD_KINDS : []
  return [
    ...ofPods,
    ...OF_KINDS.flatMap(([kind, rows]) => (refers(rows) && !isKind(kind, ...ofPods) ? kind : [])),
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

/** ingress-nginx also takes a backend's port for the Service's `targetPort`, which other controllers do not. */
export function isTargetPort(service: Manifest | undefined, { part = '' }: Reference): boolean {
  return textsAt(service, 'spec.ports.targetPort').includes(part)
}

function ofPods(workload: Manifest): Reference[] {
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
    const whole = follow(OF_VOLUMES, volume, workload)
    // A file that is mounted by its path is never updated.
    const files = uses.flatMap(({ subPath }) =>
      whole.map((it) => ({
        ...it,
        part: keyOfFile(volume, subPath),
        need: 'optional' as const,
        isReadAtStart: true,
      })),
    )
    return [...whole, ...files.filter(({ part }) => part !== undefined)]
  }
  return [
    ...follow(OF_PODS, spec, workload),
    ...containers
      .flatMap((it) => follow(OF_CONTAINERS, it, workload))
      .map((it) => ({ ...it, isReadAtStart: true })),
    ...nodesAt(spec, 'volumes').flatMap(ofVolume),
  ]
}

function keyOfFile(volume: Node, file: unknown): string | undefined {
  const items = OF_VOLUMES.flatMap(({ at }) => nodesAt(volume, `${at}.items`))
  const key = items.find(({ path }) => path === file)?.key ?? file
  return typeof key === 'string' && key !== '' ? key : undefined
}

function follow(rows: Row[], root: unknown, referrer: Manifest): Reference[] {
  return rows.flatMap(({ at, to, name = 'name', parts = [], defaultPart, need = 'required' }) =>
    nodesAt(root, at).flatMap((holder) => {
      const targetName = textAt(holder, [name])
      const namespace = to.kind.endsWith('Class')
        ? ''
        : (textAt(holder, ['namespace']) ?? referrer.metadata.namespace ?? '')
      if (!targetName) return []
      const named = parts.flatMap((path) => textsAt(holder, path))
      return (named.length > 0 ? named : [defaultPart]).map((part) => ({
        target: { ...to, namespace, name: targetName },
        part,
        need:
          holder.optional === true ? 'optional' : typeof need === 'string' ? need : need(referrer, holder),
        isReadAtStart: false,
      }))
    }),
  )
}

function webhookNeed(configuration: Manifest, service: Node): Need {
  const webhook = webhooksIn(configuration).find((it) => valueAt(it, ['clientConfig', 'service']) === service)
  return webhook && !failsClosed(webhook) ? 'expected' : 'required'
}

/** With one version there is nothing to convert, and many such CRDs name a Service that never existed. */
function conversionNeed(crd: Manifest): Need {
  const inUse = parseCrd(crd)?.versions.filter(({ served, storage }) => served || storage) ?? []
  const versions = new Set([...inUse.map(({ name }) => name), ...listAt(crd, ['status', 'storedVersions'])])
  return versions.size > 1 ? 'required' : 'optional'
}

/** AWS's controller takes such a backend for the name of an annotation. */
function backendNeed(_ingress: Manifest, service: Node): Need {
  return valueAt(service, ['port', 'name']) === 'use-annotation' ? 'optional' : 'required'
}

function classNeed(claim: Manifest): Need {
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
