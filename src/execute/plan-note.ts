import { isNewToItsUnit } from '../changes/pair.ts'
import { isMarkedFor, ownerNote } from '../objects/helm-marks.ts'
import { keyOf, labelOf, nameOf } from '../objects/object.ts'
import type { Plan } from '../plan/plan.ts'
import { releasesIn } from '../releases/release.ts'
import type { RollbackPoint } from '../state/rollback-point.ts'
import { withAdopted } from '../state/rollback-point.ts'

// What the ledger's rollback point has to know of a sync before it starts.

const OVERWRITTEN_NAMED = 50

export function withPlanNoted(point: RollbackPoint, plan: Plan): RollbackPoint {
  const { remedies } = plan
  const touched = point.releases.map(labelOf)
  const adopted = plan.changes.filter(isNewToItsUnit).flatMap(({ id, before, desired }) => {
    if (!before || !desired) return []
    // An earlier attempt has created it.
    if (touched.includes(labelOf(desired.unit)) && isMarkedFor(before.metadata, desired.unit)) return []
    return [[keyOf(id), ownerNote(before.metadata)] as const]
  })
  const recreated = remedies
    .filter((remedy) => remedy.do === 'recreate')
    .map(({ subject }) => keyOf(subject.id))
  const overwritten = [
    ...remedies.filter((remedy) => remedy.do === 'overwrite').map(({ subject }) => nameOf(subject.id)),
    ...releasesIn(plan)
      .filter(({ settings }) => settings.forcesConflicts)
      .map((release) => `release ${labelOf(release)}`),
  ]
  const crds = plan.changes.filter(
    ({ action, desired }) => action !== 'none' && desired?.origin === 'crds',
  ).length
  return withAdopted(
    {
      ...point,
      recreated: [...new Set([...point.recreated, ...recreated])],
      overwritten: [...new Set([...point.overwritten, ...overwritten])].slice(0, OVERWRITTEN_NAMED),
      crds: Math.max(point.crds, crds),
    },
    Object.fromEntries(adopted),
  )
}
