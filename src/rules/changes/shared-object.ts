import type { Change, ChangeSet } from '../../changes/change.ts'
import { compare } from '../../changes/compare.ts'
import type { DesiredObject } from '../../changes/unit.ts'
import { onRecord } from '../../changes/unit.ts'
import { keyOf, labelOf } from '../../objects/object.ts'
import { releaseId } from '../finding.ts'
import type { ChangeRule, Verdict } from '../rule.ts'
import { listOfPaths } from '../wording.ts'

export const sharedObject: ChangeRule = {
  id: 'shared-object',
  check: (forecast) => [...sharedReleases(forecast), ...sharedObjects(forecast)],
}

/** helmfile syncs such a release once for each file, and each sync undoes the one before. */
function sharedReleases({ target, changes }: ChangeSet): Verdict[] {
  return repeated(target.releases, labelOf).map((entries) => {
    const [first] = entries
    const files = entries.map(({ declaration }) => declaration?.file.path ?? '')
    const deletesAtEachSync = changes.some(
      ({ drop, desired }) =>
        drop &&
        !drop.isKept &&
        desired &&
        entries.includes(drop.release) &&
        entries.includes(desired.release),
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
    desired?.origin === 'template' ? [{ ...desired, isAdopted }] : [],
  )
  return repeated(templates, ({ id }) => keyOf(id)).flatMap((copies): Verdict[] => {
    const releases = [...new Set(copies.map(({ release }) => labelOf(release)))]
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

type Copy = DesiredObject & Pick<Change, 'isAdopted'>

function harmOfSharing([first, ...later]: [Copy, ...Copy[]]): string | undefined {
  const refused = later.find(
    ({ id, release, isAdopted }) => !isAdopted && !release.settings.takesOwnership && !onRecord(release, id),
  )
  if (refused) return `Helm will refuse it to ${labelOf(refused.release)}`
  // Every release applies as the manager `helm`, so each apply prunes what the one before has set.
  const last = later.at(-1)
  if (!last?.release.settings.serverSide) return undefined
  const lost = [first, ...later]
    .flatMap(({ manifest }) => compare(manifest, last.manifest))
    .filter(({ after }) => after === undefined)
    .map(({ path }) => path)
  return lost.length > 0 ? `the apply of ${labelOf(last.release)} removes ${listOfPaths(lost)}` : undefined
}

/** The groups of two or more that have one key. */
function repeated<T>(items: T[], keyOfItem: (item: T) => string): [T, ...T[]][] {
  const groups = new Map<string, [T, ...T[]]>()
  for (const item of items)
    groups.set(keyOfItem(item), [...(groups.get(keyOfItem(item)) ?? []), item] as [T, ...T[]])
  return [...groups.values()].filter((group) => group.length > 1)
}
