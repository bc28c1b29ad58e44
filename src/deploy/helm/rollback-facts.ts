import type { ReleaseHistory } from '../../clients/helm/records.ts'
import { encodeHelmOwner, isOwnedByRelease } from '../../objects/helm-metadata.ts'
import { keyOf, namespacedName } from '../../objects/object.ts'
import { isValuePath } from '../../plan/diff/data-values.ts'
import { isNewToItsUnit } from '../../plan/diff/pair.ts'
import type { Plan } from '../../plan/plan.ts'
import { describeEdits, handEditsLostBy } from '../../plan/sources/helm/hand-edits.ts'
import type { Release } from '../../plan/sources/helm/release.ts'
import { isSecretLookup } from '../../plan/sources/helm/render/inputs.ts'
import { type Ledger, withRollbackPoint } from '../../state/ledger/format.ts'
import { type RollbackPoint, type TouchedRelease, withAdopted } from '../../state/ledger/rollback-point.ts'
import { type SecretSources, withSecretSources } from '../../state/ledger/secret-sources.ts'

// The ledger names at most this many overwritten edits, each cut to this length.

const OVERWRITTEN_NAMED = 50
const EDIT_LENGTH = 500

export function withPlanRecorded(ledger: Ledger, plan: Plan): Ledger {
  const sources = plan.releases.map((release): [string, SecretSources] => [
    namespacedName(release),
    { places: release.secretPaths ?? '', lookups: release.render?.lookups?.filter(isSecretLookup) },
  ])
  const secretSources = withSecretSources(ledger.secretSources, sources)
  return withRollbackPoint({ ...ledger, secretSources }, (point) => withRollbackFacts(point, plan))
}

function withRollbackFacts(point: RollbackPoint, plan: Plan): RollbackPoint {
  const { remedies } = plan
  const touched = point.releases.map(namespacedName)
  const adopted = plan.changes.filter(isNewToItsUnit).flatMap(({ id, before, desired }) => {
    if (!before || !desired) return []
    // An object that an earlier attempt of this deploy created is not adopted.
    if (touched.includes(namespacedName(desired.unit)) && isOwnedByRelease(before.metadata, desired.unit))
      return []
    return [[keyOf(id), encodeHelmOwner(before.metadata)] as const]
  })
  const recreated = remedies
    .filter((remedy) => remedy.do === 'recreate')
    .map(({ subject }) => keyOf(subject.id))
  // Edits to the values of Secrets and ConfigMaps are left out, since a rollback restores those from their copies.
  const overwritten = plan.changes
    .flatMap((change) =>
      describeEdits(
        change.id,
        handEditsLostBy(change).filter(({ path }) => !isValuePath(change.id, path)),
      ),
    )
    .map((line) => (line.length > EDIT_LENGTH ? `${line.slice(0, EDIT_LENGTH)}...` : line))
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

/** Returns the ledger's entry for a release: its revisions, and how the sync ran Helm for it. */
export function touchedRelease(
  release: Release,
  history: ReleaseHistory | undefined,
  { isInFlight }: Pick<TouchedRelease, 'isInFlight'>,
): TouchedRelease {
  const { name, namespace, settings } = release
  const { runsHooks, waits, waitStrategy, waitsForJobs, timeout } = settings
  const [before = null, last = null] = [history?.current, history?.latest].map(
    (it) => it && { number: it.number, uid: it.record.uid },
  )
  const manner = { runsHooks, waits, waitStrategy, waitsForJobs, timeout }
  return { name, namespace, ...manner, before, last, isInFlight }
}
