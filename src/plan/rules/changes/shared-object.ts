import { releaseId } from '../../../objects/helm-metadata.ts'
import { keyOf, namespacedName } from '../../../objects/object.ts'
import { type Change, unitOf } from '../../diff/change.ts'
import { compare } from '../../diff/compare.ts'
import { type DesiredObject, isServerSide, objectsOf, previousManifest } from '../../diff/unit.ts'
import { isFollowed } from '../../sources/argocd/unit.ts'
import { isRelease, releasesIn, settingsOf } from '../../sources/helm/release.ts'
import type { ChangeSet } from '../change-set.ts'
import type { ChangeRule, Verdict } from '../rule.ts'
import { acceptFlag, listOfPaths, titleOf } from '../wording.ts'

export const sharedObject: ChangeRule = {
  id: 'shared-object',
  check: (changeSet) => [
    ...sharedReleases(changeSet),
    ...sharedObjects(changeSet),
    ...sharedWithSkipped(changeSet),
    ...sharedWithArgoCd(changeSet),
  ],
}

/** helmfile syncs such a release once for each file, and each sync undoes the one before. */
function sharedReleases(changeSet: ChangeSet): Verdict[] {
  const { changes } = changeSet
  return repeated(releasesIn(changeSet), namespacedName).map((entries) => {
    const [first] = entries
    const files = entries.map(({ declaration }) => declaration?.file.path ?? '')
    const deletesAtEachSync = changes.some(
      ({ drop, desired }) =>
        drop &&
        !drop.isKept &&
        desired &&
        [drop, desired].every(({ unit }) => namespacedName(unit) === namespacedName(first)),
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

function sharedObjects({ changes }: ChangeSet): Verdict[] {
  const templates = changes.flatMap(({ desired, isAdopted }) =>
    desired?.origin === 'template' && isRelease(desired.unit) ? [{ ...desired, isAdopted }] : [],
  )
  return repeated(templates, ({ id }) => keyOf(id)).flatMap((copies): Verdict[] => {
    const releases = [...new Set(copies.map(({ unit }) => namespacedName(unit)))]
    if (releases.length < 2) return []
    const harm = harmOfSharing(copies)
    return [
      {
        severity: harm ? 'error' : 'warning',
        object: copies[0].id,
        message: `Releases ${releases.join(' and ')} each render it, so ${harm ?? 'the last one wins, and either deletes it by dropping it'}`,
        fix: 'Render it in one release only.',
        isAcceptable: true,
      },
    ]
  })
}

/** A release that is skipped does not put right what another does to its object. */
function sharedWithSkipped({ changes, skipped = [] }: ChangeSet): Verdict[] {
  const templates = objectsOf({ units: skipped }).filter(({ origin }) => origin === 'template')
  const holders = new Map(templates.map(({ id, unit }) => [keyOf(id), unit]))
  return changes.flatMap((change): Verdict[] => {
    const { id, action, fields } = change
    const [holder, writer] = [holders.get(keyOf(id)), unitOf(change)]
    if (!holder || !writer || action === 'none' || action === 'keep') return []
    const isLoss = action === 'delete' || fields.some(({ after }) => after === undefined)
    return [
      {
        severity: isLoss ? 'error' : 'warning',
        object: id,
        message: `Release ${namespacedName(holder)} renders it and is skipped, while ${titleOf(writer)} ${action}s it`,
        fix: `Render it in one release only.${isLoss ? ` If that is meant, pass ${acceptFlag('shared-object', id)}.` : ''}`,
        isAcceptable: true,
      },
    ]
  })
}

/** Each takes the object from the other at every sync. */
function sharedWithArgoCd({ changes }: ChangeSet): Verdict[] {
  const rendered = changes.flatMap(({ desired }) => desired ?? [])
  return repeated(rendered, ({ id }) => keyOf(id))
    .filter((copies) => copies.some(({ unit }) => isFollowed(unit)))
    .map((copies) => ({
      severity: 'warning',
      object: copies[0].id,
      message: `It is rendered by ${copies.map(({ unit }) => titleOf(unit)).join(' and by ')}, so the last to sync wins`,
      fix: 'Render it in one of them only.',
    }))
}

type Copy = DesiredObject & Pick<Change, 'isAdopted'>

function harmOfSharing([first, ...later]: [Copy, ...Copy[]]): string | undefined {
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

/** The groups of two or more that have one key. */
function repeated<T>(items: T[], keyOfItem: (item: T) => string): [T, ...T[]][] {
  const groups = new Map<string, [T, ...T[]]>()
  for (const item of items)
    groups.set(keyOfItem(item), [...(groups.get(keyOfItem(item)) ?? []), item] as [T, ...T[]])
  return [...groups.values()].filter((group) => group.length > 1)
}
