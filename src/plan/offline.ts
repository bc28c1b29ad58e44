import { isDeepStrictEqual } from 'node:util'
import { parseCrd } from '../objects/crd.ts'
import { fieldPath, formatPath, overlaps } from '../objects/fields/field-path.ts'
import { keyOf, type LiveObject, type Manifest } from '../objects/object.ts'
import { lostProperties } from '../objects/schema.ts'
import type { Secrets } from '../objects/secrets/secrets.ts'
import { valueAt } from '../objects/value-at.ts'
import type { Repairs } from '../repair/results.ts'
import type { Cluster } from './cluster.ts'
import { type Change, type Conflict, type CrdUsage, changeBetween } from './diff/change.ts'
import type { Difference } from './diff/compare.ts'
import { schemaChangeOf } from './diff/crd-usage.ts'
import { immutableChanges } from './diff/immutable.ts'
import { isUnchangedCrd } from './diff/known-outcome.ts'
import { fieldsOfOtherManagers } from './diff/normalization.ts'
import { isNewToItsUnit, readLivePairs } from './diff/pair.ts'
import { predictFromManifests } from './diff/predict.ts'
import { type DesiredObject, type DesiredState, isServerSide, objectsOf, type Unit } from './diff/unit.ts'
import { changeSetOf } from './rules/change-set.ts'
import { isFollowed } from './sources/argocd/unit.ts'
import { isRelease, settingsOf } from './sources/helm/release.ts'
import { isReplacedByForce } from './sources/manifests/applier.ts'
import { type Bundle, unitsFromBundles } from './sources/manifests/source.ts'

/** No cluster: the older manifests stand in for its objects, and shipstep's own tables for its verdicts. */
export function offlineCluster(older: Bundle[], secrets: Secrets): Cluster {
  const existingIn = ({ discovery }: DesiredState): Map<string, DesiredObject> =>
    new Map(
      objectsOf({ units: unitsFromBundles(discovery, older) })
        .filter(staysInCluster)
        .map((it) => [keyOf(it.id), it]),
    )
  return {
    secrets,
    kubectl: ['kubectl'],
    pair(loaded) {
      const existing = existingIn(loaded)
      return readLivePairs(
        loaded,
        async (_, id) => existing.get(keyOf(id))?.manifest as LiveObject | undefined,
        1,
      )
    },
    async predict(loaded, paired) {
      const existing = existingIn(loaded)
      const changes = paired.map((change) => betweenManifests(change, existing.get(keyOf(change.id))))
      return { ...changeSetOf(loaded, changes), isOffline: true }
    },
    confirmDrift: async (suspects) => suspects,
    follow: async (_, changeSet) => changeSet,
    async answer() {},
  }
}

export const READ_ONLY = 'the plan is read-only'

/** For a user who may only read. The manifests stand in for the dry run, and shipstep's own tables for its refusals. */
export function withoutDryRun(change: Change, repairs: Repairs): Change {
  const { previous, desired } = change
  if (!desired || isUnchangedCrd(change)) return change
  const merged = predictFromManifests(change, READ_ONLY)
  const predicted = { ...merged, conflicts: conflictsOf(merged, repairs) }
  const { refusal, uncertainty } = previous && change.before ? refusalOf(previous, desired) : {}
  // The live object may have been given the new value already.
  const isRefused =
    refusal?.reason === 'immutable' &&
    !uncertainty &&
    refusal.fields.some(({ path }) => predicted.fields.some((it) => overlaps(it.path, path)))
  return isRefused ? { ...predicted, refusal } : predicted
}

/** An apply conflicts where it changes what another manager owns, unless that is handed over first. */
function conflictsOf({ id, before, desired, fields }: Change, repairs: Repairs): Conflict[] {
  if (!before || !desired || !isServerSide(desired) || desired.unit.applier.forcesConflicts) return []
  const absorbed = repairs.objects.find((it) => keyOf(it) === keyOf(id))?.from ?? []
  const written = fields.filter(({ after }) => after !== undefined).map(({ path }) => path)
  return fieldsOfOtherManagers(before, desired)
    .map(({ manager, paths }) => ({
      manager,
      paths: written.filter((path) => paths.some((it) => isDeepStrictEqual(it, path))),
    }))
    .filter(({ manager, paths }) => paths.length > 0 && !absorbed.includes(manager))
}

function staysInCluster({ origin, manifest, unit }: DesiredObject): boolean {
  const policy = manifest.metadata.annotations?.['helm.sh/hook-delete-policy'] ?? ''
  return origin !== 'hook' || (isRelease(unit) && !policy.includes('succeeded'))
}

function betweenManifests(change: Change, old: DesiredObject | undefined): Change {
  const { before, desired, drop } = change
  if (!before || !old) return desired ? { ...change, ...changeBetween(undefined, desired.manifest) } : change
  if (!desired) return change
  const owner = old.origin === 'template' ? old.unit : undefined
  return {
    ...change,
    ...changeBetween(before, desired.manifest),
    ...refusalOf(before, desired),
    usage: schemaLosses(before, desired.manifest),
    foreignOwner:
      isRelease(desired.unit) && isNewToItsUnit(change)
        ? { owner, isStillWanted: owner !== undefined && !drop }
        : undefined,
  }
}

/** With an uncertainty, only the cluster could say whether the server will refuse. */
function refusalOf(
  old: Manifest,
  { manifest: next, unit }: DesiredObject,
): Pick<Change, 'refusal' | 'uncertainty'> {
  const [had, has] = [parseCrd(old), parseCrd(next)]
  const dropped = had?.versions.filter(({ name }) => !has?.versions.some((it) => it.name === name)) ?? []
  if (dropped.length > 0)
    return {
      refusal: { reason: 'stored-version', message: dropped.map(({ name }) => name).join(', ') },
      uncertainty: dropped.some(({ storage }) => storage)
        ? undefined
        : 'it may never have been the storage version',
    }
  if (!isFollowed(unit) && isReplacedByForce(next)) return {}

  const { fields, isCertain } = immutableChanges(old, next)
  if (fields.length > 0)
    return {
      refusal: {
        reason: 'immutable',
        message: '',
        fields,
        atFault: fields.map(({ path }) => formatPath(path).slice(1)),
      },
      uncertainty: isCertain ? uncertaintyOf(old, fields, unit) : 'the server may have chosen the same value',
    }
  const strategy = (manifest: Manifest, key: string): unknown => valueAt(manifest, ['spec', 'strategy', key])
  const keepsDefault =
    settingsOf(unit).serverSide && next.kind === 'Deployment' && !strategy(old, 'rollingUpdate')
  if (!keepsDefault || strategy(next, 'type') !== 'Recreate' || strategy(old, 'type') === 'Recreate')
    return {}
  return {
    refusal: {
      reason: 'leftover',
      message: 'the strategy Recreate rules it out',
      atFault: ['spec.strategy.rollingUpdate'],
      holders: [],
    },
    uncertainty: 'it depends on who owns that field',
  }
}

function uncertaintyOf(old: Manifest, fields: Difference[], unit: Unit): string | undefined {
  if (valueAt(old, ['spec', 'ttlSecondsAfterFinished']) !== undefined) return 'the Job may be gone by then'
  if (!isRelease(unit)) return undefined
  // With no cluster, every render is revision 1, and `lookup` finds nothing.
  if (/(^|\D)0*1(\D|$)/.test(old.metadata.name)) return "its name may come from the release's revision"
  return old.kind === 'Secret' && fields.every(({ path }) => overlaps(path, fieldPath('data')))
    ? 'its data may come from `lookup`'
    : undefined
}

function schemaLosses(old: Manifest, next: Manifest): CrdUsage | undefined {
  const [had, has] = [parseCrd(old), parseCrd(next)]
  const reading = had && has && schemaChangeOf(had, has)
  return (
    reading && {
      lostProperties: [...new Set(reading.nextSchemas.flatMap((it) => lostProperties(reading.schema, it)))],
    }
  )
}
