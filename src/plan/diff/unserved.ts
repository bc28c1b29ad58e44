import { parseCrd } from '../../objects/crd.ts'
import { isBuiltIn } from '../../objects/kinds.ts'
import { groupOf } from '../../objects/object.ts'
import { type DesiredState, objectsOf, type Unit } from '../model/unit.ts'

/** A kind in Helm's record that it will be unable to read. */
export interface UnservedKind {
  apiVersion: string
  kind: string
  /** The API version that serves the same objects. Undefined if the kind is gone. */
  successor: string | undefined
  /** The kind is served until this run changes its CRD. */
  isServedNow: boolean
}

/**
 * Lists the kinds in a release's record that will not be served. Helm builds every object of the old manifest before
 * it upgrades or uninstalls, and fails on such a kind.
 */
export function unservedKinds(target: DesiredState, release: Unit): UnservedKind[] {
  const { discovery, units } = target
  const earlier = units.slice(0, units.indexOf(release))
  const definitions = objectsOf(target)
    .filter(
      (object) => object.origin === 'crds' || (object.origin === 'template' && earlier.includes(object.unit)),
    )
    .flatMap(({ manifest }) => parseCrd(manifest) ?? [])
  const { added, removed } = discovery.changesBy(definitions)
  const kinds = new Map(
    release.previous.map(({ apiVersion, kind }) => [`${apiVersion} ${kind}`, { apiVersion, kind }]),
  )
  return [...kinds.values()].flatMap(({ apiVersion, kind }) => {
    const served = [...discovery.namesakesOf(kind), ...added].filter(
      (it) => it.kind === kind && !removed.includes(it),
    )
    if (served.some((it) => it.apiVersion === apiVersion) || discovery.unavailable.includes(apiVersion))
      return []
    const group = groupOf(apiVersion)
    // The kinds of `extensions` moved to other groups.
    const successor = served.find((it) => (group === 'extensions' ? isBuiltIn(it.group) : it.group === group))
    return [
      {
        apiVersion,
        kind,
        successor: successor?.apiVersion,
        isServedNow: discovery.find({ apiVersion, kind }) !== undefined,
      },
    ]
  })
}
