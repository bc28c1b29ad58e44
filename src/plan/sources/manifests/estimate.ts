import { isDeepStrictEqual } from 'node:util'
import type { Difference } from '../../../objects/compare.ts'
import { parseCrd } from '../../../objects/crd.ts'
import { fieldPath, formatPath, overlaps } from '../../../objects/fields/field-path.ts'
import { keyOf, type Manifest } from '../../../objects/object.ts'
import { valueAt } from '../../../objects/value-at.ts'
import type { Repairs } from '../../../repair/results.ts'
import { immutableChanges } from '../../diff/immutable.ts'
import { isUnchangedCrd } from '../../diff/known-outcome.ts'
import { fieldsOfOtherManagers } from '../../diff/normalization.ts'
import { predictFromManifests } from '../../diff/predict.ts'
import { type Change, type Conflict, READ_ONLY_ESTIMATE } from '../../model/change.ts'
import { type DesiredObject, isServerSide, type Refusal, type Unit } from '../../model/unit.ts'
import { isRelease, settingsOf } from '../helm/release.ts'
import { isReplacedByForce } from './applier.ts'

/**
 * Estimates a change for a user who may only read. The manifests replace the dry run, and shipstep's own tables the
 * server's refusals.
 */
export function estimateWithoutDryRun(change: Change, repairs: Repairs): Change {
  const { previous, desired } = change
  if (!desired || isUnchangedCrd(change)) return change
  const merged = predictFromManifests(change, READ_ONLY_ESTIMATE)
  const predicted = { ...merged, conflicts: estimateConflicts(merged, repairs) }
  const { refusal, doubt } = previous && change.before ? estimateRefusal(previous, desired) : {}
  // An immutable field is no obstacle if the live object already has the new value.
  const isRefused =
    refusal?.reason === 'immutable' &&
    !doubt &&
    refusal.fields.some(({ path }) => predicted.fields.some((it) => overlaps(it.path, path)))
  return isRefused ? { ...predicted, refusal } : predicted
}

/** An apply conflicts where it changes what another manager owns, unless that is handed over first. */
function estimateConflicts({ id, before, desired, fields }: Change, repairs: Repairs): Conflict[] {
  if (!before || !desired || !isServerSide(desired) || desired.unit.applier.forcesConflicts) return []
  const managersToTakeOver = repairs.objects.find((it) => keyOf(it) === keyOf(id))?.from ?? []
  const written = fields.filter(({ after }) => after !== undefined).map(({ path }) => path)
  return fieldsOfOtherManagers(before, desired)
    .map(({ manager, paths }) => ({
      manager,
      paths: written.filter((path) => paths.some((it) => isDeepStrictEqual(it, path))),
    }))
    .filter(({ manager, paths }) => paths.length > 0 && !managersToTakeOver.includes(manager))
}

/**
 * Predicts the server's refusal from two manifests. With a `doubt`, only the cluster could say whether it will refuse.
 */
export function estimateRefusal(
  old: Manifest,
  { manifest: next, unit }: DesiredObject,
): { refusal?: Refusal; doubt?: string } {
  const [had, has] = [parseCrd(old), parseCrd(next)]
  const dropped = had?.versions.filter(({ name }) => !has?.versions.some((it) => it.name === name)) ?? []
  if (dropped.length > 0)
    return {
      refusal: { reason: 'stored-version', message: dropped.map(({ name }) => name).join(', ') },
      doubt: dropped.some(({ storage }) => storage)
        ? undefined
        : 'it may never have been the storage version',
    }
  if (unit.kind !== 'application' && isReplacedByForce(next)) return {}

  const { fields, isCertain } = immutableChanges(old, next)
  if (fields.length > 0)
    return {
      refusal: {
        reason: 'immutable',
        message: '',
        fields,
        atFault: fields.map(({ path }) => formatPath(path).slice(1)),
      },
      doubt: isCertain ? immutabilityDoubt(old, fields, unit) : 'the server may have chosen the same value',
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
    doubt: 'it depends on who owns that field',
  }
}

function immutabilityDoubt(old: Manifest, fields: Difference[], unit: Unit): string | undefined {
  if (valueAt(old, ['spec', 'ttlSecondsAfterFinished']) !== undefined) return 'the Job may be gone by then'
  if (!isRelease(unit)) return undefined
  // With no cluster, every render is revision 1, and `lookup` finds nothing.
  if (/(^|\D)0*1(\D|$)/.test(old.metadata.name)) return "its name may come from the release's revision"
  return old.kind === 'Secret' && fields.every(({ path }) => overlaps(path, fieldPath('data')))
    ? 'its data may come from `lookup`'
    : undefined
}
