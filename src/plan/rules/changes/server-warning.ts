import { describeObject } from '../../../objects/object.ts'
import { listOf } from '../../../util/text.ts'
import type { Change } from '../../diff/change.ts'
import { podTrials } from '../future-state/trial-pods.ts'
import { type ChangeRule, placeOf } from '../rule.ts'

// Kubernetes 1.34 says this of the ordinary formats of numbers, which nearly every CRD has, and objects to the name
// that Argo CD's finalizer must have.
const IDLE =
  /^unrecognized format "(int32|int64|float|double)"$|^metadata.finalizers: "[\w-]+\.argocd\.argoproj\.io"/

export const serverWarning: ChangeRule = {
  id: 'server-warning',
  needsCluster: true,
  check(changeSet) {
    const ofObjects = changeSet.changes
      .filter(({ action }) => action !== 'none')
      .map((change) => ({ change, warnings: change.warnings ?? [] }))
    // Of a workload's own fields, the server has warned already.
    const ofPods = podTrials(changeSet).map(({ change, admission }) => ({
      change,
      warnings: admission.warnings.filter((text) => !change.warnings?.some((it) => it.endsWith(text))),
    }))
    const subjects = new Map<string, Set<Change>>()
    for (const { change, warnings } of [...ofObjects, ...ofPods])
      for (const text of warnings.filter((it) => !IDLE.test(it)))
        subjects.set(text, (subjects.get(text) ?? new Set<Change>()).add(change))
    return [...subjects].map(([text, [first, ...others]]) => ({
      ...(first && placeOf(first)),
      severity: 'warning',
      message: `The API server warns${
        others.length > 0
          ? `, also of ${listOf(
              others.map(({ id }) => describeObject(id)),
              2,
            )}`
          : ''
      }: ${text}`,
      fix: 'Correct it in the chart or its values, before a later Kubernetes or policy refuses it.',
    }))
  },
}
