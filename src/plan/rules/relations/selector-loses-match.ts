import { isBuiltIn, isCrd, isSecretOrConfigMap, isService, PODS } from '../../../objects/kinds.ts'
import { formatSelector } from '../../../objects/labels.ts'
import {
  describeObject,
  type GroupKind,
  idOf,
  keyOf,
  kindKeyOf,
  type Manifest,
} from '../../../objects/object.ts'
import { keepsPodsRunning } from '../../../objects/workload.ts'
import { distinctBy, union } from '../../../util/lists.ts'
import { listOf } from '../../../util/text.ts'
import { unitOf } from '../../model/change.ts'
import {
  type FutureState,
  futureStateOf,
  type ObjectTimeline,
  type SearchResult,
} from '../future-state/future-state.ts'
import { nextStatesOf, selectsSamePods, successorsOf } from '../future-state/successors.ts'
import { alters } from './affected.ts'
import {
  builtInTargetsOf,
  type CustomSelector,
  customSelectorsOf,
  isMeantFor,
  matchesObject,
  selectedLabelsOf,
} from './custom-selectors.ts'
import { type Link, type Relation, relationRule } from './relation.ts'

// A cluster has too many custom kinds to list them all. These are the usual names of those that select Pods or Services.
const SELECTS_PODS = /Monitor(ing)?$|Scrape|NetworkPolicy$|^(AuthorizationPolicy|\w+Authentication)$/
// These labels change with every version, and nobody selects by them.
const VERSION_LABEL = /(^|\/)(chart|version)$/

/** The key is the selector's field. */
interface Match extends Link {
  selector: CustomSelector
  target: Manifest
}

/** A custom resource's label selector matches an object. */
const matchesLabels: Relation<Match> = {
  subjectsOf(changed, future) {
    const { id, now } = changed
    const isReselecting = now && !isBuiltIn(id.group) && alters(changed, customSelectorsOf)
    return [...(isReselecting ? [changed] : []), ...selectorsThatMiss(changed, future)]
  },
  standInsFor: ({ id }, future) => future.touchedOf([id]),
  linksOf: (resource, cluster) =>
    customSelectorsOf(resource).flatMap((selector) => {
      const { future } = cluster
      const [namespace = '', ...more] = selector.namespaces ?? []
      const kinds = [
        ...(isMeantFor(selector, PODS) ? future.workloadKinds() : []),
        ...builtInTargetsOf(selector),
        ...future.customKinds().filter((kind) => isMeantFor(selector, kind)),
      ]
      const search = { namespace: more.length > 0 ? '' : namespace, topic: JSON.stringify(selector) }
      return cluster
        .find(kinds, { ...search, matches: (it) => matchesObject(selector, it) })
        .map((target) => ({ key: selector.field, selector, target }))
    }),
  continues: (old, next, future) =>
    old.key === next.key &&
    (nextStatesOf(old.target, future).some((it) => keyOf(idOf(it)) === keyOf(idOf(next.target))) ||
      (isService(idOf(old.target)) &&
        isService(idOf(next.target)) &&
        selectsSamePods(old.target, next.target, future))),
}

export const selectorLosesMatch = relationRule(
  'selector-loses-match',
  matchesLabels,
  ({ subject, heirs, lost }, changeSet) => {
    const future = futureStateOf(changeSet)
    const surviving = lost.map(({ was }) => was).filter((it) => nextStatesOf(it.target, future).length > 0)
    const selectors = heirs.flatMap(({ last }) => customSelectorsOf(last))
    // A selector that is dropped often means "all", so it is no loss.
    return distinctBy(selectors, ({ field }) => field).flatMap(({ field, selector }) => {
      const targets = union(
        surviving.filter(({ key }) => key === field).map(({ target }) => describeTarget(target)),
      )
      if (targets.length === 0) return []
      return {
        severity: 'warning',
        message: `The ${field} of ${describeObject(subject.id)} matches ${listOf(targets, 3)} now, and will not`,
        fix: `Make the labels and the selector agree. After the sync, it selects by "${formatSelector(selector)}".`,
      }
    })
  },
)

/** Finds the custom resources that select an object now, and would miss it with its new labels. */
function selectorsThatMiss(changed: ObjectTimeline, future: FutureState): ObjectTimeline[] {
  const { id, now } = changed
  if (!now || (isBuiltIn(id.group) && !isService(id) && !isSecretOrConfigMap(id) && !keepsPodsRunning(now)))
    return []
  const heirs = successorsOf(changed, future).map(({ last }) => last)
  if (!heirs.some((last) => alters({ ...changed, last }, selectedLabelsOf))) return []
  const lostKeys = Object.entries(selectedLabelsOf(now) ?? {}).flatMap(([key, value]) =>
    heirs.some((it) => selectedLabelsOf(it)?.[key] !== value) ? key : [],
  )
  const matches = (resource: Manifest): boolean =>
    customSelectorsOf(resource).some(
      (it) => matchesObject(it, now) && heirs.some((heir) => !matchesObject(it, heir)),
    )
  const kinds = [
    ...future.customResources().filter(matches).map(idOf),
    ...(lostKeys.every((key) => VERSION_LABEL.test(key)) ? [] : likelySelectorKinds(changed, future)),
  ]
  const searchIn = (namespace: string): SearchResult =>
    future.search(distinctBy(kinds, kindKeyOf), { namespace, topic: `misses ${keyOf(id)}`, matches })
  const everywhere = searchIn('')
  // A user of one namespace may list only there.
  return !everywhere.isWhole && future.wasDenied()
    ? [...everywhere.timelines, ...searchIn(id.namespace).timelines]
    : everywhere.timelines
}

/** Guesses the kinds of the resources outside the units that may select an object. */
function likelySelectorKinds({ id, now, change }: ObjectTimeline, future: FutureState): GroupKind[] {
  const isOfPods = isService(id) || keepsPodsRunning(now)
  const crds = (change && unitOf(change)?.objects.filter((it) => isCrd(it.id))) ?? []
  const isRelated = ({ group }: GroupKind): boolean =>
    isOfPods ? crds.some((it) => it.id.name.endsWith(`.${group}`)) : group === id.group
  // An operator's reports can run to gigabytes, and select nothing.
  return future
    .customKinds()
    .filter(
      (it) => (isOfPods && SELECTS_PODS.test(it.kind)) || (isRelated(it) && !it.kind.endsWith('Report')),
    )
}

function describeTarget(target: Manifest): string {
  return `${keepsPodsRunning(target) ? 'the Pods of ' : ''}${describeObject(idOf(target))}`
}
