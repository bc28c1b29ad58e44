import { isDeepStrictEqual } from 'node:util'
import { evidenceOfOlderCrd, migrationVersion, parseCrd } from '../../../objects/crd.ts'
import { isInApiVersions } from '../../../objects/fields/entries.ts'
import { keyOf, kindKeyOf, namespacedName } from '../../../objects/object.ts'
import { listOf } from '../../../util/text.ts'
import type { ChangeSet } from '../../diff/change-set.ts'
import { crdsOf, type DesiredState, isServerSide, objectsOf } from '../../model/unit.ts'
import { isRelease, releasesIn } from '../../sources/helm/release.ts'
import { type ChangeRule, eachChange, type RuleVerdict } from '../rule.ts'
import { formatTally, remedyFix } from '../wording.ts'

const MIGRATION_FIX = remedyFix(
  'Keep that version with `served: false`, or have its objects rewritten first.',
  'migrate-storage',
)

export const crdUpdate: ChangeRule = {
  id: 'crd-update',
  check: (changeSet, context) => [
    ...rivalCopies(changeSet),
    ...foreignCopies(changeSet),
    ...olderCopies(changeSet, context),
    ...droppedVersions(changeSet, context),
    ...strandedOwners(changeSet, context),
  ],
}

/** Blocks two different copies of one CRD, since whichever came last would win, and might be the older. */
function rivalCopies(target: ChangeSet): RuleVerdict[] {
  const [objects, ofSkipped] = [objectsOf(target), objectsOf({ units: target.skipped ?? [] })]
  return crdsOf(target).flatMap((crd): RuleVerdict[] => {
    // A skipped release does not apply its copy, but may need what this one drops.
    const isLoss = target.changes.some(
      ({ desired, usage }) => desired === crd && usage?.lostProperties.length,
    )
    const rival = (isLoss ? [...objects, ...ofSkipped] : objects).find(
      ({ id, manifest }) =>
        id.name === crd.id.name &&
        keyOf(id) === keyOf(crd.id) &&
        !isDeepStrictEqual(manifest.spec, crd.manifest.spec),
    )
    if (!rival) return []
    const message = `Releases ${namespacedName(rival.unit)} and ${namespacedName(crd.unit)} ship different copies of it`
    return [
      {
        severity: 'error',
        object: crd.id,
        message,
        fix: 'Ship it in one chart only, or pass --skip-crds.',
        isAcceptable: true,
      },
    ]
  })
}

function foreignCopies(state: DesiredState): RuleVerdict[] {
  return releasesIn(state)
    .flatMap(({ foreignCrds = [] }) => foreignCrds)
    .filter(({ differs }) => differs)
    .map(({ copy, owner }) => ({
      severity: 'warning',
      object: copy.id,
      message: `It is a template of release ${namespacedName(owner)}, so the different copy in the crds/ of ${namespacedName(copy.unit)} is not applied`,
      fix: 'No action is needed if that release has the version that both need.',
    }))
}

const olderCopies = eachChange(({ before, desired, isOverwritten }) => {
  const [live, copy] = [parseCrd(before), parseCrd(desired?.manifest)]
  const lacks =
    desired?.origin === 'crds' && live && copy && !isOverwritten ? evidenceOfOlderCrd(copy, live) : []
  if (lacks.length === 0) return undefined
  return {
    severity: 'error',
    message: `The copy in crds/ is older than the live CRD, as it lacks ${listOf(lacks)}`,
    fix: 'Use a newer chart, or leave the CRDs as they are with --skip-crds.',
    acceptIf: 'you want to go back to that copy',
    offers: [
      {
        do: 'overwrite',
        why: "The chart's copy replaces the live CRD.",
        caution: `The CRD loses ${listOf(lacks)}.`,
      },
    ],
  }
})

const droppedVersions = eachChange(({ refusal, before, desired }) => {
  const [old, next] = [parseCrd(before), parseCrd(desired?.manifest)]
  if (refusal?.reason !== 'stored-version' || !old || !next) return undefined
  const verdict = {
    severity: 'error' as const,
    message: `The new CRD drops a version in which objects may still be stored: ${refusal.message}`,
  }
  if (!isRelease(desired?.unit))
    return {
      ...verdict,
      fix: 'Keep that version, with `served: false`, until its objects have moved to a new one.',
    }
  if (!migrationVersion(old, next))
    return {
      ...verdict,
      fix: 'Keep that version, with `served: false`, until its conversion webhook has moved the objects to a new one.',
    }
  return {
    ...verdict,
    fix: MIGRATION_FIX,
    offers: [
      { do: 'migrate-storage', why: 'The new CRD drops a version in which objects may still be stored.' },
    ],
  }
})

/**
 * Finds resources whose managedFields name a dropped version. The server accepts such a CRD, and then refuses every
 * server-side apply to them.
 */
const strandedOwners = eachChange(({ before, desired, refusal, usage }, { changes }) => {
  const [definition, stranded] = [parseCrd(before), usage?.ownedInDropped]
  if (!definition || !stranded?.count || refusal) return undefined
  const isApplied = changes.some(
    ({ id, before, desired }) =>
      kindKeyOf(id) === kindKeyOf(definition) &&
      desired &&
      isServerSide(desired) &&
      before?.metadata.managedFields?.some((entry) => isInApiVersions(entry, stranded.details)),
  )
  return {
    severity: isApplied ? 'error' : 'warning',
    message: `The new CRD drops ${listOf(stranded.details)}, which the managedFields of ${formatTally(stranded, definition.kind)} still name, so a server-side apply to them would fail`,
    ...(isRelease(desired?.unit)
      ? {
          fix: MIGRATION_FIX,
          offers: [
            { do: 'migrate-storage', why: 'The new CRD drops a version that managedFields still name.' },
          ],
        }
      : { fix: 'Keep that version, with `served: false`.' }),
  }
})
