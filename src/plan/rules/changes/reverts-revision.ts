import { compare } from '../../../objects/compare.ts'
import { overlaps } from '../../../objects/fields/field-path.ts'
import type { Manifest } from '../../../objects/object.ts'
import { distinctBy, union } from '../../../util/lists.ts'
import { listOf } from '../../../util/text.ts'
import { type ChangeRule, eachRelease } from '../rule.ts'
import { listOfPaths } from '../wording.ts'

export const revertsRevision: ChangeRule = {
  id: 'reverts-revision',
  needsCluster: true,
  check: eachRelease(({ outsideRevision, previous, objects }) => {
    if (!outsideRevision) return undefined
    const next = objects.filter(({ origin }) => origin === 'template').map(({ manifest }) => manifest)
    const reverted = outsideRevision.earlier.flatMap((earlier) => revertedIn(earlier, previous, next))
    if (reverted.length === 0) return undefined
    return {
      severity: 'warning',
      message: `Somebody has made its revision ${outsideRevision.number} with plain Helm or helmfile, and the sync takes back what that did to ${listOf(
        distinctBy(reverted, ({ name }) => name).map(({ name, fields }) =>
          fields ? `${name} (${fields})` : name,
        ),
        3,
      )}`,
      fix: 'If that change is to stay, put it in the helmfile or the chart first. `helm history` and `helm get values` show it.',
    }
  }),
}

/** Finds what the next manifests change back to how it was earlier. An object that comes or goes has no `fields`. */
function revertedIn(
  ...states: [earlier: Manifest[], deployed: Manifest[], next: Manifest[]]
): { name: string; fields?: string }[] {
  const byName = states.map(
    (manifests) => new Map(manifests.map((it) => [`${it.kind} ${it.metadata.name}`, it])),
  )
  return union(...byName.map((it) => [...it.keys()])).flatMap((name) => {
    const [earlier, deployed, next] = byName.map((it) => it.get(name))
    if (!earlier || !deployed || !next) return !earlier === !next && !deployed !== !next ? { name } : []
    const fresh = compare(earlier, next)
    const paths = compare(deployed, next)
      .map(({ path }) => path)
      .filter((path) => !fresh.some((it) => overlaps(it.path, path)))
    return paths.length > 0 ? { name, fields: listOfPaths(paths, 3) } : []
  })
}
