import type { DocumentPath } from './manifests/documents.ts'
import { idOf, isRecord, type Manifest, type ObjectId } from './object.ts'
import { textAt, valueAt } from './value-at.ts'

/** The fields that identify an item, by the list's path. `*` is every item; no fields means a set of scalars. */
export type KeyedLists = Record<string, string[]>

function under(prefix: string, lists: KeyedLists): KeyedLists {
  return Object.fromEntries(Object.entries(lists).map(([path, keys]) => [`${prefix}.${path}`, keys]))
}

const METADATA: KeyedLists = { 'metadata.finalizers': [], 'metadata.ownerReferences': ['uid'] }

const CONTAINER: KeyedLists = {
  env: ['name'],
  ports: ['containerPort', 'protocol'],
  'resources.claims': ['name'],
  'restartPolicyRules.*.exitCodes.values': [],
  volumeDevices: ['devicePath'],
  volumeMounts: ['mountPath'],
}

const POD: KeyedLists = {
  ...METADATA,
  ...under('spec', {
    containers: ['name'],
    ephemeralContainers: ['name'],
    hostAliases: ['ip'],
    imagePullSecrets: ['name'],
    initContainers: ['name'],
    resourceClaims: ['name'],
    'resources.claims': ['name'],
    schedulingGates: ['name'],
    topologySpreadConstraints: ['topologyKey', 'whenUnsatisfiable'],
    volumes: ['name'],
    ...under('containers.*', CONTAINER),
    ...under('ephemeralContainers.*', CONTAINER),
    ...under('initContainers.*', CONTAINER),
    ...under('volumes.*.ephemeral.volumeClaimTemplate', METADATA),
  }),
}

const WORKLOAD: KeyedLists = { ...METADATA, ...under('spec.template', POD) }
const JOB: KeyedLists = { ...WORKLOAD, 'spec.podFailurePolicy.rules.*.onExitCodes.values': [] }

// The keyed lists of each built-in kind. A test compares this table with the API server's OpenAPI document.
const BY_KIND: Record<string, KeyedLists> = {
  '/Pod': POD,
  '/PodTemplate': { ...METADATA, ...under('template', POD) },
  '/ReplicationController': WORKLOAD,
  '/Service': { ...METADATA, 'spec.ports': ['port', 'protocol'] },
  'apps/DaemonSet': WORKLOAD,
  'apps/Deployment': WORKLOAD,
  'apps/ReplicaSet': WORKLOAD,
  'apps/StatefulSet': { ...WORKLOAD, ...under('spec.volumeClaimTemplates.*', METADATA) },
  'batch/CronJob': { ...METADATA, ...under('spec.jobTemplate', JOB) },
  'batch/Job': JOB,
}

/** The defaults that the server fills in before it compares list keys. */
export const KEY_DEFAULTS: Record<string, string> = { protocol: 'TCP' }

export function keyedListsOf({ group, kind }: Pick<ObjectId, 'group' | 'kind'>): KeyedLists {
  return BY_KIND[`${group}/${kind}`] ?? METADATA
}

/** One keyed list of an object. */
export interface KeyedList {
  path: DocumentPath
  /** The path with the names of list items in place of their positions, as in `containers[web].env`. */
  place: string
  keys: string[]
  items: unknown[]
}

export function keyedListsIn(object: Manifest): KeyedList[] {
  return Object.entries(keyedListsOf(idOf(object))).flatMap(([pattern, keys]) =>
    listsAt(object, pattern.split('.'), { path: [], place: '', keys }),
  )
}

function listsAt(value: unknown, [step, ...rest]: string[], at: Omit<KeyedList, 'items'>): KeyedList[] {
  const { path, place, keys } = at
  if (step === undefined) return Array.isArray(value) ? [{ ...at, items: value }] : []
  if (step !== '*')
    return isRecord(value)
      ? listsAt(value[step], rest, { path: [...path, step], place: `${place}.${step}`, keys })
      : []
  return (Array.isArray(value) ? value : []).flatMap((item, index) =>
    listsAt(item, rest, {
      path: [...path, index],
      place: `${place}[${textAt(item, ['name']) ?? index}]`,
      keys,
    }),
  )
}

/** Names an item by its keys, as in `name="MODE"`. */
export function identityOf(item: unknown, keys: string[]): string {
  if (keys.length === 0) return JSON.stringify(item)
  return keys
    .map((key) => `${key}=${JSON.stringify(valueAt(item, [key]) ?? KEY_DEFAULTS[key] ?? '')}`)
    .join(',')
}
