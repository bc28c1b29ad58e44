import { parseCrd } from '../objects/crd.ts'
import { keyOf, kindKeyOf, type ObjectId } from '../objects/object.ts'
import { nodePortsOf } from '../objects/service.ts'
import { type Change, unitOf } from './diff/change.ts'
import { type Unit, waitsFor } from './diff/unit.ts'
import { webhooksIn } from './diff/webhooks.ts'
import type { ChangeSet } from './rules/change-set.ts'

/** The plan is right only if the one unit is deployed before the other. */
export interface Dependency {
  earlier: Unit
  later: Unit
  object: ObjectId
}

/** Whether the order of the two is left to chance, once several units are deployed at once. */
export function isOpen({ earlier, later }: Dependency): boolean {
  return !waitsFor(later, earlier)
}

export function dependenciesIn({ units, changes }: ChangeSet): Dependency[] {
  const templates = changes.filter(({ desired }) => desired?.origin === 'template')
  const touching = new Map<string, Unit[]>()
  for (const { id, desired, drop, hook } of changes) {
    const more = [desired?.origin === 'template' ? desired : undefined, drop, hook].flatMap(
      (it) => it?.unit ?? [],
    )
    touching.set(keyOf(id), [...(touching.get(keyOf(id)) ?? []), ...more])
  }
  // What a unit brings for others: a kind, a namespace, a free node port, or the end of a webhook that fails.
  const bringing = new Map(
    templates.flatMap((it) => (it.desired ? broughtBy(it).map((key) => [key, it.desired?.unit]) : [])),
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

function broughtBy({ id, action, after }: Change): string[] {
  const definition = action === 'none' ? undefined : parseCrd(after)
  return [
    ...(definition ? [`kind ${kindKeyOf(definition)}`] : []),
    ...(kindKeyOf(id) === '/Namespace' && action === 'create' ? [`namespace ${id.name}`] : []),
  ]
}
