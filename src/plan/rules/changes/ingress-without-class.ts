import { INGRESS_CLASSES, INGRESSES, isKind } from '../../../objects/kinds.ts'
import { describeObject, type Manifest } from '../../../objects/object.ts'
import { textAt, textsAt } from '../../../objects/value-at.ts'
import { podTemplateOf } from '../../../objects/workload.ts'
import { listOf } from '../../../util/text.ts'
import type { Change } from '../../model/change.ts'
import { type FutureState, futureStateOf } from '../future-state/future-state.ts'
import { END } from '../future-state/schedule.ts'
import { Snapshot } from '../future-state/snapshot.ts'
import { successorsOf } from '../future-state/successors.ts'
import { type ChangeRule, eachChange } from '../rule.ts'

// Whether a controller serves an Ingress that has no class is nowhere in the API, so this rule guesses.

export const ingressWithoutClass: ChangeRule = {
  id: 'ingress-without-class',
  check: eachChange((change, changeSet) => {
    const { id, before, after } = change
    const future = futureStateOf(changeSet)
    const losesClass = isKind(id, INGRESSES) && before && classOf(before) && becomesClassless(change, future)
    const reason = isKind(id, INGRESS_CLASSES) ? whyClassMatters(change) : undefined
    if (!losesClass && !reason) return undefined
    if (future.touched.some(({ last }) => servesAnyIngress(last))) return undefined
    const defaults = new Snapshot(future, END).find([INGRESS_CLASSES], {
      namespace: '',
      topic: 'default',
      matches: isDefault,
    })
    if (defaults.length > 0) return undefined
    if (losesClass)
      return {
        severity: 'warning',
        message: `It loses its class ${classOf(before)}, and no IngressClass is the default, so no controller may serve it`,
        fix: 'Set its ingressClassName. The chart may now take that from another value.',
      }
    const classless = future
      .search([INGRESSES], { namespace: '', topic: 'classless', matches: (it) => !classOf(it) })
      .timelines.filter(({ now, last }) => now && last && !classOf(now) && !classOf(last))
    if (classless.length === 0) return undefined
    const names = listOf(
      classless.map((it) => describeObject(it.id)),
      3,
    )
    return {
      severity: 'warning',
      message: `${reason}, so its controller may stop serving ${names}, which ${classless.length > 1 ? 'have' : 'has'} no class`,
      fix: `Give each such Ingress an ingressClassName${after ? `, such as ${id.name}, or make this class the default` : ''}.`,
    }
  }),
}

function becomesClassless({ id }: Change, future: FutureState): boolean {
  const timeline = future.known(id)
  const heirs = timeline ? successorsOf(timeline, future) : []
  return heirs.length > 0 && heirs.every(({ last }) => last && !classOf(last))
}

/** A controller that starts to ship a class commonly starts to insist on it too. */
function whyClassMatters({ before, after, desired }: Change): string | undefined {
  if (before)
    return isDefault(before) && !(after && isDefault(after))
      ? 'It will no longer be the default class'
      : undefined
  const { previous = [] } = desired?.unit ?? {}
  const isFirst = previous.some(podTemplateOf) && !previous.some(({ kind }) => kind === INGRESS_CLASSES.kind)
  return after && isFirst ? 'This class is new to its chart, and is not the default' : undefined
}

function classOf(ingress: Manifest): string | undefined {
  return (
    textAt(ingress, ['spec', 'ingressClassName']) ??
    ingress.metadata.annotations?.['kubernetes.io/ingress.class']
  )
}

function isDefault({ metadata }: Manifest): boolean {
  return metadata.annotations?.['ingressclass.kubernetes.io/is-default-class'] === 'true'
}

function servesAnyIngress(workload: Manifest | undefined): boolean {
  return textsAt(podTemplateOf(workload), 'spec.containers.args').some((it) =>
    /^--watch-ingress-without-class(=true)?$/.test(it),
  )
}
