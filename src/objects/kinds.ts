import type { GroupKind, Manifest } from './object.ts'

/** A kind in one API version, with what is needed to build its URL. */
export interface Resource extends GroupKind {
  apiVersion: string
  plural: string
  namespaced: boolean
}

function builtIn(group: string, kind: string, namespaced: boolean): Resource {
  return {
    group,
    apiVersion: group ? `${group}/v1` : 'v1',
    kind,
    plural: `${kind.toLowerCase()}s`,
    namespaced,
  }
}

export const CONFIG_MAPS = builtIn('', 'ConfigMap', true)
export const SECRETS = builtIn('', 'Secret', true)
export const PODS = builtIn('', 'Pod', true)
export const SERVICES = builtIn('', 'Service', true)
export const EVENTS = builtIn('', 'Event', true)
export const CLAIMS = builtIn('', 'PersistentVolumeClaim', true)
export const VOLUMES = builtIn('', 'PersistentVolume', false)
export const NAMESPACES = builtIn('', 'Namespace', false)
export const DEPLOYMENTS = builtIn('apps', 'Deployment', true)
export const STATEFUL_SETS = builtIn('apps', 'StatefulSet', true)
const DAEMON_SETS = builtIn('apps', 'DaemonSet', true)
export const REPLICA_SETS = builtIn('apps', 'ReplicaSet', true)
export const JOBS = builtIn('batch', 'Job', true)
export const CRON_JOBS = builtIn('batch', 'CronJob', true)
export const ENDPOINT_SLICES = builtIn('discovery.k8s.io', 'EndpointSlice', true)
export const LEASES = builtIn('coordination.k8s.io', 'Lease', true)
export const CRDS = builtIn('apiextensions.k8s.io', 'CustomResourceDefinition', false)
export const WEBHOOK_CONFIGURATIONS = ['Mutating', 'Validating'].map((type) =>
  builtIn('admissionregistration.k8s.io', `${type}WebhookConfiguration`, false),
)

export function groupKind(kind: string, group = ''): GroupKind {
  return { group, kind }
}

export const SERVICE_ACCOUNTS = groupKind('ServiceAccount')
export const AUTOSCALERS = groupKind('HorizontalPodAutoscaler', 'autoscaling')
export const SCALED_OBJECTS = groupKind('ScaledObject', 'keda.sh')
export const INGRESSES = groupKind('Ingress', 'networking.k8s.io')
export const INGRESS_CLASSES = groupKind('IngressClass', 'networking.k8s.io')
export const GATEWAYS = groupKind('Gateway', 'gateway.networking.k8s.io')
export const GATEWAY_ROUTE_KINDS = ['HTTP', 'GRPC', 'TLS', 'TCP', 'UDP'].map((protocol) =>
  groupKind(`${protocol}Route`, GATEWAYS.group),
)
export const ROUTE_KINDS = [INGRESSES, ...GATEWAY_ROUTE_KINDS]
export const ROLLOUTS = groupKind('Rollout', 'argoproj.io')

/** The kinds that keep their Pods running, and replace them when the template changes. */
export const LONG_RUNNING_KINDS = [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS]

export function isKind({ group, kind }: GroupKind, ...kinds: GroupKind[]): boolean {
  return kinds.some((it) => it.kind === kind && it.group === group)
}

/** Gives an item its `apiVersion` and `kind`, which the lists of built-in kinds and of metadata leave out. */
export function asKind<T extends Manifest>({ apiVersion, kind }: Resource, item: T): T {
  return { ...item, apiVersion, kind }
}

export const isCrd = (id: GroupKind): boolean => isKind(id, CRDS)
export const isSecret = (id: GroupKind): boolean => isKind(id, SECRETS)

export const isSecretOrConfigMap = (id: GroupKind): boolean => isKind(id, SECRETS, CONFIG_MAPS)
export const isService = (id: GroupKind): boolean => isKind(id, SERVICES)
export const isStatefulSet = (id: GroupKind): boolean => isKind(id, STATEFUL_SETS)

/**
 * Whether the API group is compiled into kubectl and Helm. They patch such kinds strategically, and all others as
 * plain JSON.
 */
export function isBuiltIn(group: string): boolean {
  return (
    !group.includes('.') ||
    /^(admissionregistration|apiextensions|certificates|coordination|discovery|events|flowcontrol\.apiserver|networking|node|rbac\.authorization|resource|scheduling|storage)\.k8s\.io$/.test(
      group,
    )
  )
}

/** kubectl's short names for the built-in kinds that charts mostly have. */
export const SHORT_NAMES: Record<string, string> = {
  ConfigMap: 'cm',
  CronJob: 'cj',
  DaemonSet: 'ds',
  Deployment: 'deploy',
  Ingress: 'ing',
  Namespace: 'ns',
  PersistentVolume: 'pv',
  PersistentVolumeClaim: 'pvc',
  Service: 'svc',
  ServiceAccount: 'sa',
  StatefulSet: 'sts',
}
