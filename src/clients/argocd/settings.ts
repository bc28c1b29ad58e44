import coerce from 'semver/functions/coerce.js'
import gte from 'semver/functions/gte.js'
import { z } from 'zod'
import { asKind, CONFIG_MAPS, STATEFUL_SETS } from '../../objects/kinds.ts'
import { tryParseYaml } from '../../objects/manifests/yaml.ts'
import type { LiveObject, Manifest, ObjectId } from '../../objects/object.ts'
import { textAt } from '../../objects/value-at.ts'
import { containersOf } from '../../objects/workload.ts'
import { unlessForbidden } from '../kube/api-error.ts'
import type { KubeClient } from '../kube/client.ts'
import { listAll } from '../kube/pages.ts'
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

/** The settings in Argo CD's ConfigMap `argocd-cm`. If that is absent or may not be read, these are the defaults. */
export interface ArgoCdSettings extends Pick<Tracking, 'labelKey' | 'installationId'> {
  /** The namespace that Argo CD runs in. */
  namespace: string
  /** Argo CD's version, if it is known. */
  version: string | undefined
  /** The tracking method, or undefined for the default, which depends on the version. */
  trackingMethod: Tracking['method'] | undefined
  exclusions: KindFilters
  inclusions: KindFilters
  ignoreRules: IgnoreRule[]
}

/** Returns an object as the run will write it, or undefined if the run does not write it. */
export type PlannedObjectLookup = (id: ObjectId) => Manifest | undefined

export async function readArgoCdSettings(
  kube: KubeClient,
  { metadata: { namespace: own = DEFAULT_NAMESPACE }, status }: Application,
  predictedObject: PlannedObjectLookup = () => undefined,
): Promise<ArgoCdSettings> {
  const places = status?.controllerNamespace ? [status.controllerNamespace] : [own, DEFAULT_NAMESPACE]
  for (const namespace of new Set(places)) {
    const id = { group: '', kind: CONFIG_MAPS.kind, namespace, name: 'argocd-cm' }
    const configMap = predictedObject(id) ?? (await unlessForbidden(kube.get(CONFIG_MAPS, id)))
    if (configMap) return parseArgoCdSettings(configMap, namespace, await readVersion(kube, namespace))
  }
  const [namespace = own] = places
  return parseArgoCdSettings(undefined, namespace, await readVersion(kube, namespace))
}

/** Reads Argo CD's version from the image of the running controller, which may be the one that does the sync. */
async function readVersion(kube: KubeClient, namespace: string): Promise<string | undefined> {
  const labelSelector = 'app.kubernetes.io/name=argocd-application-controller'
  const [controller] =
    (await unlessForbidden(listAll<LiveObject>(kube, STATEFUL_SETS, { namespace, labelSelector }))) ?? []
  const [container] = containersOf(controller && asKind(STATEFUL_SETS, controller))
  return coerce(/:v(\d+\.\d+[^/@]*)(@|$)/.exec(textAt(container, ['image']) ?? '')?.[1])?.version
}

export function parseArgoCdSettings(
  configMap: Manifest | undefined,
  namespace: string,
  version?: string,
): ArgoCdSettings {
  const text = (key: string): string | undefined => textAt(configMap, ['data', key])
  const ignoreRules = Object.keys(configMap?.data ?? {}).flatMap((key) => {
    const [, group = '', kind] = IGNORE_KEY.exec(key) ?? []
    const place = kind === 'all' ? { group: '*', kind: '*' } : { group, kind }
    return kind ? { ...place, ...ignoreSchema.parse(tryParseYaml(text(key))) } : []
  })
  return {
    namespace,
    version,
    trackingMethod: TRACKING_METHODS.find((it) => it === text('application.resourceTrackingMethod')),
    labelKey: text('application.instanceLabelKey') ?? DEFAULT_TRACKING.labelKey,
    installationId: text('installationID'),
    exclusions: [...NEVER_SYNCED, ...filtersSchema.parse(tryParseYaml(text('resource.exclusions')))],
    inclusions: filtersSchema.parse(tryParseYaml(text('resource.inclusions'))),
    ignoreRules,
  }
}

/**
 * Whether this Argo CD applies an Application's `Prune=` and `Delete=` options to its objects. Undefined if the
 * version is unknown.
 */
export function inheritsRemovalOptions({ version }: ArgoCdSettings): boolean | undefined {
  return version === undefined ? undefined : gte(version, '3.4.0')
}

/** Whether Argo CD acts as if no source had objects of this kind. `clusters` are the names of their destination. */
export function isExcluded(
  { exclusions, inclusions }: ArgoCdSettings,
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
