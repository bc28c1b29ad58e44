import { compare } from '../../../objects/compare.ts'
import { releaseId } from '../../../objects/helm-metadata.ts'
import { keyOf, namespacedName } from '../../../objects/object.ts'
import type { ChangeSet } from '../../diff/change-set.ts'
import { type Change, unitOf } from '../../model/change.ts'
import { type DesiredObject, isServerSide, objectsOf, previousManifest } from '../../model/unit.ts'
import { isApplicationUnit } from '../../sources/argocd/unit.ts'
import { isRelease, releasesIn, settingsOf } from '../../sources/helm/release.ts'
import type { ChangeRule, RuleVerdict } from '../rule.ts'
import { describeUnit, listOfPaths } from '../wording.ts'

export const sharedObject: ChangeRule = {
  id: 'shared-object',
  check: (changeSet) => [
    ...sharedReleases(changeSet),
    ...sharedObjects(changeSet),
    ...sharedWithSkipped(changeSet),
    ...sharedWithArgoCd(changeSet),
  ],
}

/** Finds releases that are in several files. helmfile syncs one for each file, and each sync undoes the one before. */
function sharedReleases(changeSet: ChangeSet): RuleVerdict[] {
  const { changes } = changeSet
  // A rollback may uninstall a release in order to install its old revision.
  const declared = releasesIn(changeSet).filter(({ action }) => action !== 'rollback')
  return duplicatesBy(declared, namespacedName).map((entries) => {
    const [first] = entries
    const files = entries.map(({ declaration }) => declaration?.file.path ?? '')
    const deletesAtEachSync = changes.some(
      ({ removal, desired }) =>
        removal &&
        !removal.isKept &&
        desired &&
        [removal, desired].every(({ unit }) => namespacedName(unit) === namespacedName(first)),
    )
    return {
      severity: deletesAtEachSync ? 'error' : 'warning',
      object: releaseId(first),
      message: `It is in ${files.join(' and in ')}, so each sync deploys it ${entries.length} times${deletesAtEachSync ? ', and deletes the objects that only some of them render' : ''}`,
      fix: 'Declare it in one file only.',
      isAcceptable: true,
    }
  })
}

function sharedObjects({ changes }: ChangeSet): RuleVerdict[] {
  const templates = changes.flatMap(({ desired, isAdopted }) =>
    desired?.origin === 'template' && isRelease(desired.unit) ? [{ ...desired, isAdopted }] : [],
  )
  return duplicatesBy(templates, ({ id }) => keyOf(id)).flatMap((duplicates): RuleVerdict[] => {
    const releases = [...new Set(duplicates.map(({ unit }) => namespacedName(unit)))]
    if (releases.length < 2) return []
    const harm = sharingConsequence(duplicates)
    return [
      {
        severity: harm ? 'error' : 'warning',
        object: duplicates[0].id,
        message: `Releases ${releases.join(' and ')} each render it, so ${harm ?? 'the last one wins, and either deletes it by dropping it'}`,
        fix: 'Render it in one release only.',
        isAcceptable: true,
      },
    ]
  })
}

/** Finds changes to objects that a skipped release also renders, since that release will not put them right. */
function sharedWithSkipped({ changes, skipped = [] }: ChangeSet): RuleVerdict[] {
  const templates = objectsOf({ units: skipped }).filter(({ origin }) => origin === 'template')
  const holders = new Map(templates.map(({ id, unit }) => [keyOf(id), unit]))
  return changes.flatMap((change): RuleVerdict[] => {
    const { id, action, fields } = change
    const [holder, writer] = [holders.get(keyOf(id)), unitOf(change)]
    if (!holder || !writer || action === 'none' || action === 'keep') return []
    const isLoss = action === 'delete' || fields.some(({ after }) => after === undefined)
    return [
      {
        severity: isLoss ? 'error' : 'warning',
        object: id,
        message: `Release ${namespacedName(holder)} renders it and is skipped, while ${describeUnit(writer)} ${action}s it`,
        fix: 'Render it in one release only.',
        acceptIf: 'that is meant',
      },
    ]
  })
}

/** Finds objects that an Application and another unit both render. Each takes the object from the other at every sync. */
function sharedWithArgoCd({ changes }: ChangeSet): RuleVerdict[] {
  const rendered = changes.flatMap(({ desired }) => desired ?? [])
  return duplicatesBy(rendered, ({ id }) => keyOf(id))
    .filter((duplicates) => duplicates.some(({ unit }) => isApplicationUnit(unit)))
    .map((duplicates) => ({
      severity: 'warning',
      object: duplicates[0].id,
      message: `It is rendered by ${duplicates.map(({ unit }) => describeUnit(unit)).join(' and by ')}, so the last to sync wins`,
      fix: 'Render it in one of them only.',
    }))
}

type Copy = DesiredObject & Pick<Change, 'isAdopted'>

function sharingConsequence([first, ...later]: [Copy, ...Copy[]]): string | undefined {
  const refused = later.find(
    ({ id, unit, isAdopted }) =>
      !isAdopted && !settingsOf(unit).takesOwnership && !previousManifest(unit, id),
  )
  if (refused) return `Helm will refuse it to ${namespacedName(refused.unit)}`
  // Every release applies as the manager `helm`, so each apply prunes what the one before has set.
  const last = later.at(-1)
  if (!last || !isServerSide(last)) return undefined
  const lost = [first, ...later]
    .flatMap(({ manifest }) => compare(manifest, last.manifest))
    .filter(({ after }) => after === undefined)
    .map(({ path }) => path)
  return lost.length > 0
    ? `the apply of ${namespacedName(last.unit)} removes ${listOfPaths(lost)}`
    : undefined
}

/** Groups the items by key, and returns the groups of two or more. */
function duplicatesBy<T>(items: T[], keyOfItem: (item: T) => string): [T, ...T[]][] {
  const groups = new Map<string, [T, ...T[]]>()
  for (const item of items)
    groups.set(keyOfItem(item), [...(groups.get(keyOfItem(item)) ?? []), item] as [T, ...T[]])
  return [...groups.values()].filter((group) => group.length > 1)
}
