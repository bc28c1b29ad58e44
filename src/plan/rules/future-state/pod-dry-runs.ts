import { isDeepStrictEqual } from 'node:util'
import { idOf, isRecord, type Manifest } from '../../../objects/object.ts'
import { listAt, textAt, valueAt } from '../../../objects/value-at.ts'
import { containersOf, podTemplateOf } from '../../../objects/workload.ts'
import type { PodAdmission } from '../../diff/cluster-queries.ts'
import { hasNewTemplate } from '../../diff/rollout.ts'
import { asCreation, type Change } from '../../model/change.ts'
import { previousHook } from '../../model/unit.ts'
import { type FinalChanges, type FutureState, futureStateOf } from './future-state.ts'
import { referencesOf } from './references.ts'

/** The dry-run creation of one Pod from a new or changed Pod template, which shows whether admission will refuse the rollout. */
export interface PodDryRun {
  change: Change
  admission: PodAdmission
  /** The Pod was tried without a ServiceAccount or class that it names, since that does not exist yet. */
  isIncomplete: boolean
  /** Tries a Pod of the old template, if there is one. */
  tryOld?: () => PodAdmission | undefined
}

// The Pod fields that name an object of each kind. Admission stops at once if that object is missing.
const LOOKED_UP: Record<string, string[]> = {
  ServiceAccount: ['serviceAccountName', 'serviceAccount'],
  PriorityClass: ['priorityClassName'],
  RuntimeClass: ['runtimeClassName'],
}

/** Queries a dry run of one Pod for each new template, and returns those that the API server has answered. */
export function podDryRuns(changeSet: FinalChanges): PodDryRun[] {
  const { changes, units, queries } = changeSet
  const future = futureStateOf(changeSet)
  const ofTemplates = changes
    .filter(
      (change) => change.desired && !change.refusal && change.id.kind !== 'Pod' && hasNewTemplate(change),
    )
    .map((change) => ({ change, old: change.before as Manifest | undefined }))
  const ofHooks = [
    ...new Map(units.flatMap(({ hooks }) => hooks).map((hook) => [hook.manifest, hook])).values(),
  ]
    .map((hook) => ({ change: asCreation(hook), old: previousHook(hook.unit, hook.id) }))
    .filter(({ change, old }) => !isDeepStrictEqual(podTemplateOf(change.after), podTemplateOf(old)))
  return [...ofTemplates, ...ofHooks].flatMap(({ change, old }) => {
    const { id, after } = change
    if (!after || !podTemplateOf(after)) return []
    const targets = referencesOf(after).flatMap(({ target, need }) =>
      target.kind in LOOKED_UP && need === 'required' ? target : [],
    )
    const absent = targets.filter((target) => !future.find(target)?.now)
    // Omit only the fields whose target is known to be absent, and not one that may not be read.
    const omitted = absent.filter((it) => future.find(it)).flatMap(({ kind }) => LOOKED_UP[kind] ?? [])
    if (absent.some((target) => queries.isOpen(target))) return []
    const admission = queries.admission(withArrivingDefaults(buildPod(after, id.namespace, omitted), future))
    const tryOld = old && (() => queries.admission(buildPod(old, id.namespace, [])))
    return admission ? { change, admission, isIncomplete: omitted.length > 0, tryOld } : []
  })
}

/** Builds a Pod as the workload's controller would, with an owner, since some policies refuse a Pod without one. */
function buildPod(workload: Manifest, namespace: string, omitted: string[]): Manifest {
  const { apiVersion, kind } = workload
  const { name } = idOf(workload)
  const template = podTemplateOf(workload)
  const claims = listAt(workload, ['spec', 'volumeClaimTemplates']).map((it) =>
    textAt(it, ['metadata', 'name']),
  )
  const volumes = [
    ...claims.map((claim) => ({ name: claim, persistentVolumeClaim: { claimName: `${claim}-${name}-0` } })),
    ...listAt(template, ['spec', 'volumes']).filter((it) => !claims.includes(textAt(it, ['name']))),
  ]
  const ownerKind = { Deployment: 'ReplicaSet', CronJob: 'Job' }[kind] ?? kind
  const owner = {
    apiVersion,
    kind: ownerKind,
    name,
    uid: '00000000-0000-0000-0000-000000000000',
    controller: true,
  }
  const metadata = {
    name: '',
    generateName: `${name.slice(0, 50)}x-`,
    namespace,
    labels: valueAt(template, ['metadata', 'labels']),
    annotations: valueAt(template, ['metadata', 'annotations']),
    ownerReferences: kind === 'Pod' ? undefined : [owner],
  }
  const spec = Object.entries(template?.spec ?? {}).filter(([field]) => !omitted.includes(field))
  return structuredClone({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata,
    spec: { ...Object.fromEntries(spec), volumes },
  }) as Manifest
}

/** Fills in the defaults of a LimitRange that this sync creates or changes, which no dry run can show. */
function withArrivingDefaults(pod: Manifest, { touched }: FutureState): Manifest {
  const ranges = touched
    .filter(
      ({ id, change }) =>
        id.kind === 'LimitRange' && id.namespace === pod.metadata.namespace && change?.action !== 'none',
    )
    .flatMap(({ last }) => listAt(last, ['spec', 'limits']))
    .filter((range) => textAt(range, ['type']) === 'Container')
  const merged = (...maps: unknown[]): object => Object.assign({}, ...maps.filter(isRecord))
  for (const container of containersOf(pod))
    for (const range of ranges.filter(isRecord)) {
      const { limits, requests, ...rest } = merged(container.resources) as Record<string, unknown>
      const defaults = merged(range.max, range.default)
      container.resources = {
        ...rest,
        limits: merged(defaults, limits),
        requests: merged(range.min, defaults, range.defaultRequest, limits, requests),
      }
    }
  return pod
}
