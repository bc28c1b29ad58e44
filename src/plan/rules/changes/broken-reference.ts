import { isKubectl } from '../../../objects/fields/managers.ts'
import { helmOwner, RESOURCE_POLICY } from '../../../objects/helm-metadata.ts'
import {
  GATEWAYS,
  isBuiltIn,
  isKind,
  isSecretOrConfigMap,
  isService,
  ROUTE_KINDS,
} from '../../../objects/kinds.ts'
import {
  describeObject,
  keyOf,
  type Manifest,
  namespacedName,
  type ObjectId,
} from '../../../objects/object.ts'
import { podSpecsOf, podTemplateOf, replicasOf } from '../../../objects/workload.ts'
import { listOf } from '../../../util/text.ts'
import type { ChangeSet } from '../../diff/change-set.ts'
import { hasNewTemplate } from '../../diff/rollout.ts'
import type { Change } from '../../model/change.ts'
import { previousHook, type Unit, waitsFor } from '../../model/unit.ts'
import { isApplicationUnit } from '../../sources/argocd/unit.ts'
import { isRelease, settingsOf } from '../../sources/helm/release.ts'
import { creatorOf, neverExists } from '../future-state/creators.ts'
import {
  type FutureState,
  futureStateOf,
  type ObjectTimeline,
  stateAt,
  writeAt,
} from '../future-state/future-state.ts'
import { isTargetPort, partsOf, provides, type Reference, referencesOf } from '../future-state/references.ts'
import { END, type Moment, type Write } from '../future-state/schedule.ts'
import { type Link, lossesOf, type Relation } from '../relations/relation.ts'
import { type ChangeRule, placeOf, type RuleContext, type RuleVerdict } from '../rule.ts'
import { describeUnit, writerOf } from '../wording.ts'
import { missingApplicationPrerequisites } from './support/application-prerequisites.ts'
import { keepAdvice } from './support/offers.ts'

interface Referrer {
  id: ObjectId
  manifest: Manifest
  /** The object's manifest before this run. */
  earlier: Manifest | undefined
  neededAt: Moment
  unit?: Unit
  change?: Change
  isHook?: boolean
  /** The referrer may work without its target, or its operator may correct it. */
  mayCope?: boolean
}

interface BrokenReference {
  referrer: Referrer
  reference: Reference
  target: ObjectTimeline
  /** The write that takes the target away, if it exists now. */
  loss?: Write
  isCertain: boolean
}

export const brokenReference: ChangeRule = {
  id: 'broken-reference',
  check(changeSet, context) {
    const future = futureStateOf(changeSet)
    const referrers = [
      ...unitReferrers(future),
      ...hookReferrers(changeSet, future),
      ...outsideReferrers(changeSet),
    ]
    const groups = new Map<string, [BrokenReference, ...BrokenReference[]]>()
    for (const referrer of referrers)
      for (const found of referencesOf(referrer.manifest).flatMap(
        (it) => checkReference(referrer, it, changeSet) ?? [],
      )) {
        const key = `${keyOf(found.target.id)} ${found.loss ? '' : keyOf(referrer.id)}`
        groups.set(key, [found, ...(groups.get(key) ?? [])])
      }
    const verdicts = [...groups.values()].map(
      (breaks): RuleVerdict => ({
        severity: breaks.some(({ isCertain }) => isCertain) ? 'error' : 'warning',
        acceptIf: breaks[0].loss ? 'that is meant' : 'something else will provide it',
        ...(breaks[0].loss
          ? removedTargetVerdict(breaks, breaks[0].loss, context)
          : missingTargetVerdict(breaks)),
      }),
    )
    return [...verdicts, ...missingApplicationPrerequisites(changeSet)]
  },
}

/**
 * Returns the units' objects as referrers. A Pod waits for what it lacks, so a target is needed only at the end,
 * unless Helm waits for that Pod.
 */
function unitReferrers({ touched, schedule }: FutureState): Referrer[] {
  return touched.flatMap(({ id, now, last, change }) => {
    if (!last || !change || (change.hook && !change.desired)) return []
    const unit = change.desired?.unit
    const isAwaited = unit && settingsOf(unit).waits && hasNewTemplate(change) && !/Job$/.test(id.kind)
    const neededAt = isAwaited ? schedule.momentOf(unit) : END
    return hasAlreadyStarted(change)
      ? []
      : { id, manifest: last, earlier: now, neededAt, unit, change, mayCope: mayCope(last) }
  })
}

/** Whether the change is to an existing Job or Pod, which already got what it needed. */
function hasAlreadyStarted({ id, action }: Change): boolean {
  return (
    ['Job', 'Pod'].includes(id.kind) && isBuiltIn(id.group) && action !== 'create' && action !== 'recreate'
  )
}

function hookReferrers({ units }: ChangeSet, { schedule }: FutureState): Referrer[] {
  return units
    .flatMap(({ hooks }) => hooks)
    .filter(({ id, isDeletedAfter }) => ['Job', 'Pod'].includes(id.kind) || !isDeletedAfter)
    .map((hook) => {
      const { id, manifest, unit } = hook
      const neededAt = ['Job', 'Pod'].includes(id.kind) ? schedule.momentOf(hook) : END
      return { id, manifest, earlier: previousHook(unit, id), neededAt, unit, isHook: true }
    })
}

/** An object outside the units has what it refers to. Those inside need it at a moment of their own. */
const hasTargets: Relation<Link> = {
  subjectsOf({ id, now, last }, future) {
    const isWithdrawn = now && (!last || partsOf(now).some((part) => !partsOf(last).includes(part)))
    return isWithdrawn ? future.referrersOf(id).filter((it) => !future.known(it.id)) : []
  },
  linksOf: (referrer, cluster) =>
    referencesOf(referrer)
      .filter((it) => cluster.future.known(it.target) && provides(cluster.get(it.target) ?? undefined, it))
      .map(({ target, part }) => ({ key: `${keyOf(target)} ${part}` })),
}

function outsideReferrers(changeSet: ChangeSet): Referrer[] {
  return lossesOf(hasTargets, changeSet).flatMap(({ subject: { id, now } }) => {
    if (!now) return []
    const { metadata } = now
    const isDeclared =
      helmOwner(metadata) || metadata.managedFields?.some(({ manager }) => isKubectl(manager))
    // An operator corrects its own workloads, and many programs register their own webhooks as they start.
    const isGenerated = Boolean(metadata.ownerReferences?.length) || (!id.namespace && !isDeclared)
    return { id, manifest: now, earlier: now, neededAt: END, mayCope: isGenerated || mayCope(now) }
  })
}

/** A workload of no replicas needs nothing yet, and an operator may change a Pod spec before it uses it. */
function mayCope(referrer: Manifest): boolean {
  return replicasOf(referrer) === 0 || (!podTemplateOf(referrer) && podSpecsOf(referrer).length > 0)
}

function checkReference(
  referrer: Referrer,
  reference: Reference,
  changeSet: ChangeSet,
): BrokenReference | undefined {
  const { neededAt, earlier, isHook } = referrer
  const { need } = reference
  if (need === 'optional') return undefined
  const future = futureStateOf(changeSet)
  const isNew = !hasReference(earlier, reference)
  // A hook is created anew at each run, so its references count as new.
  const isFresh = isNew || isHook
  const mayBeBroken = isFresh || mayLoseOwner(reference.target, future)
  const target = mayBeBroken ? future.find(reference.target) : future.known(reference.target)
  if (!target || provides(stateAt(target, neededAt), reference)) return undefined

  const loss = provides(target.now, reference) ? writeAt(target, neededAt) : undefined
  if (!loss && (need === 'helpful' || !isFresh)) return undefined
  const maker = creatorOf(changeSet, target, { after: loss?.at, before: neededAt, except: referrer.id })
  if (maker === 'known') return undefined
  if (isLikelyProvided(target, referrer, isNew)) return undefined

  const found = { referrer, reference, target, loss }
  const isGuess = maker || mayBeGenerated(target) || mayWorkAnyway(found, changeSet.isConcurrent)
  return { ...found, isCertain: need === 'required' && !isGuess }
}

/** Whether a target that the plan never sees is a Secret or ConfigMap, which an operator or a Job may create. */
function mayBeGenerated(target: ObjectTimeline): boolean {
  return neverExists(target) && isSecretOrConfigMap(target.id)
}

/** Whether a target that the plan never sees most likely comes from elsewhere, so that a finding would be a false alarm. */
function isLikelyProvided(target: ObjectTimeline, { unit }: Referrer, isNewReference: boolean): boolean {
  if (neverExists(target) && unit?.mayBeProvided.includes('objects')) return true
  return mayBeGenerated(target) && !isNewReference
}

/** Whether a manifest already depends on the same part of the same target. */
function hasReference(manifest: Referrer['earlier'], { target, part }: Reference): boolean {
  return referencesOf(manifest).some(
    (it) => keyOf(it.target) === keyOf(target) && it.part === part && it.need !== 'optional',
  )
}

/** Whether the referrer may work although the plan shows its target missing when it is needed. */
function mayWorkAnyway(
  { referrer, reference, target, loss }: Omit<BrokenReference, 'isCertain'>,
  isConcurrent: boolean,
): boolean {
  const { id, neededAt, unit } = referrer
  if (referrer.mayCope) return true
  // A route often leads to a Service that an operator creates, and starts to work when that arrives.
  if (isKind(id, ...ROUTE_KINDS) && !loss && neverExists(target)) return true
  if (id.kind === 'Ingress' && isTargetPort(stateAt(target, neededAt), reference)) return true

  // A later unit may still deliver in time if units are deployed side by side, as Argo CD always does.
  const provider = arrivalOf(target, reference, neededAt)?.unit
  if (!provider || !unit || provider === unit) return false
  return (isConcurrent || isApplicationUnit(provider)) && !waitsFor(provider, unit)
}

/** Whether the sync deletes a custom resource that may own the target, as an operator's Secret or Service is owned. */
function mayLoseOwner({ namespace }: ObjectId, { deleted }: FutureState): boolean {
  return deleted.some(({ id }) => !isBuiltIn(id.group) && [namespace, ''].includes(id.namespace))
}

function arrivalOf({ writes }: ObjectTimeline, reference: Reference, after: Moment): Write | undefined {
  return writes.find(({ at, object }) => at > after && provides(object, reference))
}

function removedTargetVerdict(
  breaks: [BrokenReference, ...BrokenReference[]],
  loss: Write,
  context: RuleContext,
): Omit<RuleVerdict, 'severity'> {
  const [{ target }] = breaks
  const { change, unit } = loss
  const object = change?.id ?? target.id
  const referrers = [...new Set(breaks.map(({ referrer }) => describeObject(referrer.id)))].sort()
  const need = `which ${listOf(referrers, 3)} ${referrers.length > 1 ? 'need' : 'needs'}`
  const place = placeOf({ id: target.id, change })
  if (loss.object)
    return {
      ...place,
      message: `The sync takes ${partsIn(breaks)} out of it, ${need}`,
      fix: 'Keep that in the chart or its values, or first change what needs it.',
    }
  const deleted = keyOf(object) === keyOf(target.id) ? 'it' : `it, and with it ${describeObject(target.id)}`
  const { removal, hook } = change ?? {}
  if (!change || !removal || removal.cause === 'hook')
    return {
      ...place,
      message: `It is a hook of ${describeUnit(unit)}, and ${writerOf(unit)} deletes ${deleted}, ${need}`,
      fix:
        hook && !removal?.isRoutine && isRelease(unit)
          ? `It was a template, and Helm deletes it as one. Make it a template again, or in the chart give the hook the annotation ${RESOURCE_POLICY}: keep, and no delete policy hook-succeeded.`
          : 'Make it an ordinary template, or take hook-succeeded out of its delete policy.',
    }
  const { means, command, hasRemedy } = keepAdvice(change, context)
  return {
    ...place,
    message: `${isApplicationUnit(unit) ? 'Argo CD' : 'The sync'} deletes ${deleted}, ${need}`,
    fix: `First change what needs it${means && `, or keep it with ${means}`}.${command}`,
    offers: hasRemedy
      ? [{ do: 'keep', why: `${listOf(referrers, 3)} would lose ${describeObject(target.id)}.` }]
      : undefined,
  }
}

function missingTargetVerdict(
  breaks: [BrokenReference, ...BrokenReference[]],
): Omit<RuleVerdict, 'severity'> {
  const [{ referrer, reference, target }] = breaks
  const { id, neededAt, change, isHook } = referrer
  const name = describeObject(target.id)
  const exists = stateAt(target, neededAt) !== undefined
  const subject = `${isHook ? 'This hook' : 'It'} needs ${exists ? `${partsIn(breaks)} of ` : ''}${name}`
  const place = placeOf(referrer)
  const arrival = arrivalOf(target, reference, neededAt)
  if (arrival)
    return {
      ...place,
      message: `${subject}, and ${describeUnit(arrival.unit)} brings that only after ${writerOf(referrer.unit ?? arrival.unit)} has waited for it`,
      fix:
        arrival.unit === referrer.unit || isApplicationUnit(arrival.unit)
          ? 'Have the chart bring it first, as an early hook of a lower weight, or bring it in a sync of its own.'
          : `Put ${namespacedName(arrival.unit)} in the \`needs\` of its release.`,
    }
  if (id.kind === 'Ingress' && isTargetPort(stateAt(target, neededAt), reference))
    return {
      ...place,
      message: `${subject}, which has that only as a targetPort. ingress-nginx takes that, and other controllers do not`,
      fix: "Name the Service's own port, unless your controller takes this one.",
    }
  if (exists)
    return {
      ...place,
      message: `${subject}, which does not have that`,
      fix: `Add it to ${name}, or give the chart the right name.`,
    }
  const last = writeAt(target, neededAt)
  return {
    ...place,
    message: `${subject}, ${last ? `which ${describeUnit(last.unit)} will have deleted by then` : 'which neither exists nor comes with this sync'}`,
    fix:
      change?.desired?.origin === 'crds'
        ? 'Every read or write in another version would fail. Keep the old CRD, or pass --skip-crds, until the chart names the right Service.'
        : `${last ? 'Keep it in its chart, and not as a hook with the delete policy hook-succeeded' : 'Create it first'}, or give the chart the right name.`,
  }
}

function partsIn(breaks: [BrokenReference, ...BrokenReference[]]): string {
  const parts = [...new Set(breaks.flatMap(({ reference }) => reference.part ?? []))].sort()
  const { id } = breaks[0].target
  return `${isService(id) ? 'port' : isKind(id, GATEWAYS) ? 'listener' : 'key'}${parts.length > 1 ? 's' : ''} ${listOf(parts, 5)}`
}
