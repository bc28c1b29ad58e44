import { isDeepStrictEqual } from 'node:util'
import { compare, type Difference, withStoredData } from '../../objects/compare.ts'
import { fieldPath, overlaps } from '../../objects/fields/field-path.ts'
import { CLAIMS, isKind, isSecretOrConfigMap } from '../../objects/kinds.ts'
import { idOf, isRecord, kindKeyOf, type Manifest } from '../../objects/object.ts'
import { valueAt } from '../../objects/value-at.ts'
import { parseQuantity } from '../../util/units.ts'

// A field that Kubernetes will not change in place. These are listed for checks that have no API server to ask.

interface ImmutableField {
  path: string
  /** The server's default for the field. */
  fallback?: unknown
  /** The server chooses a value, and keeps it if a manifest stops naming one. */
  isAssigned?: boolean
}

const selector = { path: 'spec.selector' }
export const IMMUTABLE_FIELDS: Record<string, ImmutableField[]> = {
  'apps/Deployment': [selector],
  'apps/DaemonSet': [selector],
  'apps/ReplicaSet': [selector],
  'apps/StatefulSet': [
    selector,
    { path: 'spec.serviceName' },
    { path: 'spec.volumeClaimTemplates' },
    { path: 'spec.podManagementPolicy', fallback: 'OrderedReady' },
  ],
  'batch/Job': [{ path: 'spec.template' }, { path: 'spec.completionMode', fallback: 'NonIndexed' }],
  '/Service': [{ path: 'spec.clusterIP', isAssigned: true }],
  '/Secret': [{ path: 'type', fallback: 'Opaque' }],
  '/PersistentVolumeClaim': [
    { path: 'spec.accessModes' },
    { path: 'spec.storageClassName', isAssigned: true },
    { path: 'spec.volumeMode', fallback: 'Filesystem' },
  ],
  'rbac.authorization.k8s.io/RoleBinding': [{ path: 'roleRef.kind' }, { path: 'roleRef.name' }],
  'rbac.authorization.k8s.io/ClusterRoleBinding': [{ path: 'roleRef.name' }],
  'storage.k8s.io/StorageClass': [
    { path: 'provisioner' },
    { path: 'parameters' },
    { path: 'reclaimPolicy', fallback: 'Delete' },
    { path: 'volumeBindingMode', fallback: 'Immediate' },
  ],
  'scheduling.k8s.io/PriorityClass': [{ path: 'value' }],
  'networking.k8s.io/IngressClass': [{ path: 'spec.controller' }],
  'apiextensions.k8s.io/CustomResourceDefinition': [{ path: 'spec.scope' }],
}

const STORAGE = 'spec.resources.requests.storage'
// Fields of a Pod or claim template that only spell out a default, and so are no difference.
const DEFAULTS = new Set([
  'apiVersion=v1',
  'kind=PersistentVolumeClaim',
  'volumeMode=Filesystem',
  'dnsPolicy=ClusterFirst',
  'imagePullPolicy=IfNotPresent',
  'protocol=TCP',
  'schedulerName=default-scheduler',
  'terminationGracePeriodSeconds=30',
  'terminationMessagePath=/dev/termination-log',
  'terminationMessagePolicy=File',
])

/**
 * Lists the immutable fields in which two manifests differ. `isCertain` is false if the server may have assigned the
 * new value anyway.
 */
export function immutableChanges(
  old: Manifest,
  next: Manifest,
): { fields: Difference[]; isCertain: boolean } {
  const kind = kindKeyOf(idOf(old))
  const sealed: ImmutableField[] =
    old.immutable === true && isSecretOrConfigMap(idOf(old))
      ? [{ path: 'data' }, { path: 'binaryData' }, { path: 'immutable' }]
      : []
  const at = (manifest: Manifest, path: string): unknown =>
    withoutDefaults(valueAt(withStoredData(manifest), path.split('.')))
  const changed = [...(IMMUTABLE_FIELDS[kind] ?? []), ...sealed].flatMap(({ path, fallback, isAssigned }) => {
    const [before, after] = [at(old, path) ?? fallback, at(next, path) ?? fallback]
    if (isDeepStrictEqual(before, after) || (isAssigned && !after)) return []
    return [{ path, before, after, isCertain: !isAssigned || Boolean(before) || after === 'None' }]
  })
  const [had, wants] = [at(old, STORAGE), at(next, STORAGE)]
  if (isKind(idOf(old), CLAIMS) && parseQuantity(wants) < parseQuantity(had))
    changed.push({ path: STORAGE, before: had, after: wants, isCertain: true })
  const details = compare(old, next, { exhaustive: true })
  return {
    fields: changed.flatMap(({ path, before, after }) => {
      const whole = { path: fieldPath(...path.split('.')), before, after }
      const within = details.filter((it) => overlaps(it.path, whole.path))
      return within.length > 0 ? within : [whole]
    }),
    isCertain: changed.some(({ isCertain }) => isCertain),
  }
}

/** Removes defaults and empty values, which the server treats as absent. */
function withoutDefaults(value: unknown): unknown {
  if (Array.isArray(value)) return value.length > 0 ? value.map(withoutDefaults) : undefined
  if (!isRecord(value)) return value ?? undefined
  const entries = Object.entries(value)
    .map(([key, child]) => [key, withoutDefaults(child)] as const)
    .filter(([key, child]) => child !== undefined && !DEFAULTS.has(`${key}=${child}`))
  return entries.length > 0 ? Object.fromEntries(entries) : undefined
}
