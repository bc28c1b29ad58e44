import coerce from 'semver/functions/coerce.js'
import gte from 'semver/functions/gte.js'
import { z } from 'zod'
import { yamlIn } from '../../objects/manifests/plain-yaml.ts'
import type { LiveObject, Manifest, ObjectId } from '../../objects/object.ts'
import { textAt } from '../../objects/value-at.ts'
import { containersOf } from '../../objects/workload.ts'
import { unlessForbidden } from '../kube/api-error.ts'
import type { KubeClient } from '../kube/client.ts'
import { listAll } from '../kube/pages.ts'
import { CONFIG_MAPS, STATEFUL_SETS } from '../kube/resource.ts'
import type { Application, IgnoreRule } from './application.ts'
import { matchesGlob } from './glob.ts'
import { DEFAULT_TRACKING, TRACKING_METHODS, type Tracking } from './tracking.ts'

export const DEFAULT_NAMESPACE = 'argocd'
const IGNORE_KEY = /^resource\.customizations\.ignoreDifferences\.(?:([^_]*)_)?([^_]+)$/

const texts = z.array(z.string()).optional()
const filtersSchema = z.array(z.object({ apiGroups: texts, kinds: texts, clusters: texts })).catch([])
const ignoreSchema = z
  .object({ jsonPointers: texts, jqPathExpressions: texts, managedFieldsManagers: texts })
  .catch({})

type KindFilters = z.infer<typeof filtersSchema>

const NEVER_SYNCED: KindFilters = [
  { apiGroups: ['events.k8s.io', 'metrics.k8s.io'] },
  { apiGroups: [''], kinds: ['Event'] },
  { apiGroups: ['coordination.k8s.io'], kinds: ['Lease'] },
]

/** What Argo CD's ConfigMap says. Where that is absent or may not be read, these are the defaults. */
export interface Settings extends Pick<Tracking, 'labelKey' | 'installationId'> {
  /** Argo CD's own. */
  namespace: string
  /** Undefined if it is not known. */
  version: string | undefined
  /** Undefined if it is left to the default, which depends on the version. */
  trackingMethod: Tracking['method'] | undefined
  exclusions: KindFilters
  inclusions: KindFilters
  ignoreRules: IgnoreRule[]
}

/** Gives an object as it will be once the run has written it, or else undefined. */
export type Foresight = (id: ObjectId) => Manifest | undefined

export async function readSettings(
  kube: KubeClient,
  { metadata: { namespace: own = DEFAULT_NAMESPACE }, status }: Application,
  foreseen: Foresight = () => undefined,
): Promise<Settings> {
  const places = status?.controllerNamespace ? [status.controllerNamespace] : [own, DEFAULT_NAMESPACE]
  for (const namespace of new Set(places)) {
    const id = { group: '', kind: CONFIG_MAPS.kind, namespace, name: 'argocd-cm' }
    const configMap = foreseen(id) ?? (await unlessForbidden(kube.get(CONFIG_MAPS, id)))
    if (configMap) return settingsIn(configMap, namespace, await readVersion(kube, namespace))
  }
  const [namespace = own] = places
  return settingsIn(undefined, namespace, await readVersion(kube, namespace))
}

/** That of the controller that runs now, since it may be the one that syncs. */
async function readVersion(kube: KubeClient, namespace: string): Promise<string | undefined> {
  const labelSelector = 'app.kubernetes.io/name=argocd-application-controller'
  const [controller] =
    (await unlessForbidden(listAll<LiveObject>(kube, STATEFUL_SETS, { namespace, labelSelector }))) ?? []
  const [container] = containersOf(
    controller && { ...controller, apiVersion: 'apps/v1', kind: STATEFUL_SETS.kind },
  )
  return coerce(/:v(\d+\.\d+[^/@]*)(@|$)/.exec(textAt(container, ['image']) ?? '')?.[1])?.version
}

export function settingsIn(configMap: Manifest | undefined, namespace: string, version?: string): Settings {
  const text = (key: string): string | undefined => textAt(configMap, ['data', key])
  const ignoreRules = Object.keys(configMap?.data ?? {}).flatMap((key) => {
    const [, group = '', kind] = IGNORE_KEY.exec(key) ?? []
    const place = kind === 'all' ? { group: '*', kind: '*' } : { group, kind }
    return kind ? { ...place, ...ignoreSchema.parse(yamlIn(text(key))) } : []
  })
  return {
    namespace,
    version,
    trackingMethod: TRACKING_METHODS.find((it) => it === text('application.resourceTrackingMethod')),
    labelKey: text('application.instanceLabelKey') ?? DEFAULT_TRACKING.labelKey,
    installationId: text('installationID'),
    exclusions: [...NEVER_SYNCED, ...filtersSchema.parse(yamlIn(text('resource.exclusions')))],
    inclusions: filtersSchema.parse(yamlIn(text('resource.inclusions'))),
    ignoreRules,
  }
}

/** Whether `Prune=` and `Delete=` among an Application's sync options count for its objects. Undefined if the version is not known. */
export function heedsApplicationOptions({ version }: Settings): boolean | undefined {
  return version === undefined ? undefined : gte(version, '3.4.0')
}

/** Whether Argo CD acts as if no source had objects of this kind. `clusters` are the names of their destination. */
export function isExcluded(
  { exclusions, inclusions }: Settings,
  { group, kind }: ObjectId,
  clusters: string[],
): boolean {
  const allows = (patterns: string[] | undefined, ...values: string[]): boolean =>
    !patterns?.length || patterns.some((pattern) => values.some((value) => matchesGlob(pattern, value)))
  const [excluding = [], including = []] = [exclusions, inclusions].map((filters) =>
    filters.filter((it) => allows(it.clusters, ...clusters)),
  )
  const isAmong = (filters: KindFilters): boolean =>
    filters.some((it) => allows(it.apiGroups, group) && allows(it.kinds, kind))
  return isAmong(excluding) || (including.length > 0 && !isAmong(including))
}
