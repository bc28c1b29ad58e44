import { isDeepStrictEqual } from 'node:util'
import { idOf, isRecord, type Manifest } from '../../../objects/object.ts'
import { listAt, textAt, valueAt } from '../../../objects/value-at.ts'
import { containersOf, podTemplateOf } from '../../../objects/workload.ts'
import { asCreation, type Change } from '../../diff/change.ts'
import { hasNewTemplate } from '../../diff/rollout.ts'
import { previousHook } from '../../diff/unit.ts'
import { type Judged, type Outlook, outlookOf } from './outlook.ts'
import { referencesOf } from './references.ts'
import type { Admission } from './survey.ts'

/** A dry run of one Pod of a new template. */
export interface PodTrial {
  change: Change
  admission: Admission
  /** It was tried without something that it names, and that is not there yet. */
  isIncomplete: boolean
  /** Tries a Pod of the old template. Undefined if there is none. */
  tryOld?: () => Admission | undefined
}

// Admission looks these up, and looks no further if it does not find them.
const LOOKED_UP: Record<string, string[]> = {
  ServiceAccount: ['serviceAccountName', 'serviceAccount'],
  PriorityClass: ['priorityClassName'],
  RuntimeClass: ['runtimeClassName'],
}

/** Those to which the API server has answered. */
export function podTrials(changeSet: Judged): PodTrial[] {
  const { changes, units, survey } = changeSet
  const outlook = outlookOf(changeSet)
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
    const absent = targets.filter((target) => !outlook.find(target)?.now)
    // What may not be read is left in, and so is what the next round will tell of.
    const omitted = absent.filter((it) => outlook.find(it)).flatMap(({ kind }) => LOOKED_UP[kind] ?? [])
    if (absent.some((target) => survey.isOpen(target))) return []
    const admission = survey.admission(withArrivingDefaults(podOf(after, id.namespace, omitted), outlook))
    const tryOld = old && (() => survey.admission(podOf(old, id.namespace, [])))
    return admission ? { change, admission, isIncomplete: omitted.length > 0, tryOld } : []
  })
}

/** As its controller would make it. Some policies refuse a Pod that has no owner. */
function podOf(workload: Manifest, namespace: string, omitted: string[]): Manifest {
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

/** No dry run can show what a LimitRange of this same sync will fill in. */
function withArrivingDefaults(pod: Manifest, { touched }: Outlook): Manifest {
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
