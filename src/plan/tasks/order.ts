import { parseCrd } from '../../objects/crd.ts'
import { isKind, NAMESPACES } from '../../objects/kinds.ts'
import { keyOf, kindKeyOf, type ObjectId } from '../../objects/object.ts'
import { webhooksIn } from '../../objects/webhook.ts'
import { nodePortsOf } from '../../objects/workload.ts'
import type { ChangeSet } from '../diff/change-set.ts'
import { type Change, unitOf } from '../model/change.ts'
import { type Unit, waitsFor } from '../model/unit.ts'

/** Two units that must be deployed in this order for the plan to hold, because of `object`. */
export interface Dependency {
  earlier: Unit
  later: Unit
  object: ObjectId
}

/** Whether nothing enforces the dependency when several units are deployed at once. */
export function isUnenforced({ earlier, later }: Dependency): boolean {
  return !waitsFor(later, earlier)
}

export function dependenciesIn({ units, changes }: ChangeSet): Dependency[] {
  const templates = changes.filter(({ desired }) => desired?.origin === 'template')
  const touching = new Map<string, Unit[]>()
  for (const { id, desired, removal, hook } of changes) {
    const more = [desired?.origin === 'template' ? desired : undefined, removal, hook].flatMap(
      (it) => it?.unit ?? [],
    )
    touching.set(keyOf(id), [...(touching.get(keyOf(id)) ?? []), ...more])
  }
  // A unit may provide something that a later one needs: a kind, a namespace, a free node port, or the removal of a
  // failing webhook.
  const bringing = new Map(
    templates.flatMap((it) => (it.desired ? providedBy(it).map((key) => [key, it.desired?.unit]) : [])),
  )
  const holding = new Map(changes.flatMap((it) => nodePortsOf(it.before).map((port) => [port, unitOf(it)])))
  const webhooks = changes
    .filter((it) => it.action !== 'none' && webhooksIn(it.before).length > 0)
    .map(unitOf)

  return changes.flatMap((change) => {
    const { id, refusal } = change
    const own = unitOf(change)
    const providers = [
      bringing.get(`kind ${kindKeyOf(id)}`),
      bringing.get(`namespace ${id.namespace}`),
      ...nodePortsOf(change.desired?.manifest).map((port) => holding.get(port)),
      ...(refusal?.reason === 'webhook' ? webhooks : []),
    ].filter((unit) => unit && own && units.indexOf(unit) < units.indexOf(own))
    const sharing = units.filter((unit) => touching.get(keyOf(id))?.includes(unit))
    return [
      ...providers.flatMap((earlier) => (earlier && own ? [{ earlier, later: own, object: id }] : [])),
      ...sharing.flatMap((later, index) =>
        sharing.slice(0, index).map((earlier) => ({ earlier, later, object: id })),
      ),
    ]
  })
}

function providedBy({ id, action, after }: Change): string[] {
  const definition = action === 'none' ? undefined : parseCrd(after)
  return [
    ...(definition ? [`kind ${kindKeyOf(definition)}`] : []),
    ...(isKind(id, NAMESPACES) && action === 'create' ? [`namespace ${id.name}`] : []),
  ]
}
