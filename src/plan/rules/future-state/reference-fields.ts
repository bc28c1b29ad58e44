import { parseCrd } from '../../../objects/crd.ts'
import {
  AUTOSCALERS,
  CLAIMS,
  CONFIG_MAPS,
  CRDS,
  DEPLOYMENTS,
  GATEWAY_ROUTE_KINDS,
  GATEWAYS,
  groupKind,
  INGRESS_CLASSES,
  INGRESSES,
  ROLLOUTS,
  SCALED_OBJECTS,
  SECRETS,
  SERVICE_ACCOUNTS,
  SERVICES,
  STATEFUL_SETS,
  VOLUMES,
} from '../../../objects/kinds.ts'
import type { GroupKind, Manifest } from '../../../objects/object.ts'
import { listAt, type Node, textAt, valueAt } from '../../../objects/value-at.ts'
import { failsClosed, webhooksIn } from '../../../objects/webhook.ts'

// The fields in which one object names another.

/**
 * How much a referrer needs its target. Without a `required` one it cannot work, and without an `expected` one it
 * might not. A `helpful` one matters only if it has existed so far, since charts often name one that nobody has made.
 * An `optional` one never matters.
 */
export type Necessity = 'required' | 'expected' | 'helpful' | 'optional'

export interface ReferenceField {
  /** The path to the map that names the target. Lists on the way are gone through. */
  at: string
  /** The target's kind. Where there is a list, the map chooses with its `kind`, and the first is the default. */
  to: GroupKind | GroupKind[]
  /** The map may also name a kind that the list lacks. */
  isOpen?: boolean
  /** The key in that map that has the target's name. */
  name?: string
  /** The paths from that map to the parts, and the part that is meant if it names none. */
  parts?: string[]
  defaultPart?: string
  need?: Necessity | ((referrer: Manifest, holder: Node) => Necessity)
}

const STORAGE_CLASS = groupKind('StorageClass', 'storage.k8s.io')
const RBAC = 'rbac.authorization.k8s.io'
const [KEY, ITEMS] = [['key'], ['items.key']]

export const CONTAINER_FIELDS: ReferenceField[] = [
  { at: 'env.valueFrom.secretKeyRef', to: SECRETS, parts: KEY },
  { at: 'env.valueFrom.configMapKeyRef', to: CONFIG_MAPS, parts: KEY },
  { at: 'envFrom.secretRef', to: SECRETS },
  { at: 'envFrom.configMapRef', to: CONFIG_MAPS },
]

/** The Secrets of the volume drivers, which a Pod's volume and a PersistentVolume name in the same way. */
const DRIVER_FIELDS: ReferenceField[] = [
  ...['cephfs', 'cinder', 'flexVolume', 'iscsi', 'rbd', 'scaleIO', 'storageos'].map((driver) => ({
    at: `${driver}.secretRef`,
    to: SECRETS,
  })),
  { at: 'azureFile', to: SECRETS, name: 'secretName' },
  { at: 'csi.nodePublishSecretRef', to: SECRETS },
  { at: 'csi.nodeStageSecretRef', to: SECRETS },
]

export const VOLUME_FIELDS: ReferenceField[] = [
  { at: 'secret', to: SECRETS, name: 'secretName', parts: ITEMS },
  { at: 'configMap', to: CONFIG_MAPS, parts: ITEMS },
  { at: 'projected.sources.secret', to: SECRETS, parts: ITEMS },
  { at: 'projected.sources.configMap', to: CONFIG_MAPS, parts: ITEMS },
  { at: 'persistentVolumeClaim', to: CLAIMS, name: 'claimName' },
  ...claimFields('ephemeral.volumeClaimTemplate.spec', 'expected', 'required'),
  ...DRIVER_FIELDS,
]

export const POD_FIELDS: ReferenceField[] = [
  { at: '', to: SERVICE_ACCOUNTS, name: 'serviceAccountName' },
  // The deprecated `serviceAccount` counts if `serviceAccountName` is absent, and the server keeps it when a manifest
  // drops only the latter.
  {
    at: '',
    to: SERVICE_ACCOUNTS,
    name: 'serviceAccount',
    need: (_, spec) => (spec.serviceAccountName ? 'optional' : 'required'),
  },
  { at: '', to: groupKind('PriorityClass', 'scheduling.k8s.io'), name: 'priorityClassName' },
  { at: '', to: groupKind('RuntimeClass', 'node.k8s.io'), name: 'runtimeClassName' },
  { at: 'imagePullSecrets', to: SECRETS, need: 'helpful' },
  { at: 'resourceClaims', to: groupKind('ResourceClaim', 'resource.k8s.io'), name: 'resourceClaimName' },
  {
    at: 'resourceClaims',
    to: groupKind('ResourceClaimTemplate', 'resource.k8s.io'),
    name: 'resourceClaimTemplateName',
  },
]

const TO_SERVICE = { to: SERVICES, parts: ['port'], defaultPart: '443' }
const TO_BACKEND = { to: SERVICES, parts: ['port.name', 'port.number'], need: backendNeed }
const TO_SCALED = { to: [DEPLOYMENTS, STATEFUL_SETS, ROLLOUTS], isOpen: true, need: 'expected' as const }

export const FIELDS_BY_KIND: [GroupKind[], ReferenceField[]][] = [
  [
    ['Validating', 'Mutating'].map((it) =>
      groupKind(`${it}WebhookConfiguration`, 'admissionregistration.k8s.io'),
    ),
    [{ at: 'webhooks.clientConfig.service', ...TO_SERVICE, need: webhookNeed }],
  ],
  [[groupKind('APIService', 'apiregistration.k8s.io')], [{ at: 'spec.service', ...TO_SERVICE }]],
  [[CRDS], [{ at: 'spec.conversion.webhook.clientConfig.service', ...TO_SERVICE, need: conversionNeed }]],
  [
    [INGRESSES],
    [
      { at: 'spec.rules.http.paths.backend.service', ...TO_BACKEND },
      { at: 'spec.defaultBackend.service', ...TO_BACKEND },
      { at: 'spec.tls', to: SECRETS, name: 'secretName', need: 'helpful' },
      { at: 'spec', to: INGRESS_CLASSES, name: 'ingressClassName', need: 'expected' },
      {
        at: 'metadata.annotations',
        to: INGRESS_CLASSES,
        name: 'kubernetes.io/ingress.class',
        need: 'helpful',
      },
    ],
  ],
  [
    GATEWAY_ROUTE_KINDS,
    [
      { at: 'spec.rules.backendRefs', to: [SERVICES], parts: ['port'], need: backendNeed },
      {
        at: 'spec.rules.filters.requestMirror.backendRef',
        to: [SERVICES],
        parts: ['port'],
        need: 'expected',
      },
      { at: 'spec.parentRefs', to: [GATEWAYS], parts: ['sectionName'] },
    ],
  ],
  [
    [GATEWAYS],
    [
      { at: 'spec.listeners.tls.certificateRefs', to: [SECRETS] },
      {
        at: 'spec',
        to: groupKind('GatewayClass', GATEWAYS.group),
        name: 'gatewayClassName',
        need: 'expected',
      },
    ],
  ],
  [[AUTOSCALERS, SCALED_OBJECTS], [{ at: 'spec.scaleTargetRef', ...TO_SCALED }]],
  [[groupKind('VerticalPodAutoscaler', 'autoscaling.k8s.io')], [{ at: 'spec.targetRef', ...TO_SCALED }]],
  [
    [groupKind('RoleBinding', RBAC)],
    [{ at: 'roleRef', to: [groupKind('Role', RBAC), groupKind('ClusterRole', RBAC)], need: 'expected' }],
  ],
  [
    [groupKind('ClusterRoleBinding', RBAC)],
    [{ at: 'roleRef', to: groupKind('ClusterRole', RBAC), need: 'expected' }],
  ],
  [[CLAIMS], claimFields('spec', untilBound('expected'), untilBound('required'))],
  [[STATEFUL_SETS], claimFields('spec.volumeClaimTemplates.spec', 'expected', 'expected')],
  [[VOLUMES], DRIVER_FIELDS.map((field) => ({ ...field, at: `spec.${field.at}` }))],
]

function claimFields(
  spec: string,
  classNeed: ReferenceField['need'],
  sourceNeed: ReferenceField['need'],
): ReferenceField[] {
  const to = [CLAIMS, groupKind('VolumeSnapshot', 'snapshot.storage.k8s.io')]
  return [
    { at: spec, to: STORAGE_CLASS, name: 'storageClassName', need: classNeed },
    { at: `${spec}.dataSource`, to, need: sourceNeed },
    { at: `${spec}.dataSourceRef`, to, isOpen: true, need: sourceNeed },
  ]
}

function untilBound(need: Necessity): (claim: Manifest) => Necessity {
  return (claim) => (textAt(claim, ['spec', 'volumeName']) ? 'optional' : need)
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

/**
 * A backend of weight 0 gets no requests. One with the port `use-annotation` names no Service: AWS's controller looks
 * it up in an annotation.
 */
function backendNeed(_route: Manifest, backend: Node): Necessity {
  return backend.weight === 0 || valueAt(backend, ['port', 'name']) === 'use-annotation'
    ? 'optional'
    : 'required'
}
