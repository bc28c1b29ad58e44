import { describeObject } from '../../../objects/object.ts'
import { listOf } from '../../../util/text.ts'
import type { Change } from '../../model/change.ts'
import { podDryRuns } from '../future-state/pod-dry-runs.ts'
import { type ChangeRule, locationOf } from '../rule.ts'

// Warnings that users cannot act on: Kubernetes 1.34 objects to the number formats of nearly every CRD, and to the name
// of Argo CD's finalizer.
const IGNORED_WARNINGS =
  /^unrecognized format "(int32|int64|float|double)"$|^metadata.finalizers: "[\w-]+\.argocd\.argoproj\.io"/

export const serverWarning: ChangeRule = {
  id: 'server-warning',
  needsCluster: true,
  check(changeSet) {
    const ofObjects = changeSet.changes
      .filter(({ action }) => action !== 'none')
      .map((change) => ({ change, warnings: change.warnings ?? [] }))
    // Leave out a Pod's warnings that the server has already given for its workload.
    const ofPods = podDryRuns(changeSet).map(({ change, admission }) => ({
      change,
      warnings: admission.warnings.filter((text) => !change.warnings?.some((it) => it.endsWith(text))),
    }))
    const subjects = new Map<string, Set<Change>>()
    for (const { change, warnings } of [...ofObjects, ...ofPods])
      for (const text of warnings.filter((it) => !IGNORED_WARNINGS.test(it)))
        subjects.set(text, (subjects.get(text) ?? new Set<Change>()).add(change))
    return [...subjects].map(([text, [first, ...others]]) => ({
      ...(first && locationOf(first)),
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
