import { isKubectl } from '../../../objects/fields/managers.ts'
import { helmOwner, RESOURCE_POLICY } from '../../../objects/helm-metadata.ts'
import { isBuiltIn, isKind, isService } from '../../../objects/kinds.ts'
import {
  describeObject,
  keyOf,
  type Manifest,
  namespacedName,
  type ObjectId,
} from '../../../objects/object.ts'
import { replicasOf } from '../../../objects/workload.ts'
import { listOf } from '../../../util/text.ts'
import type { Change } from '../../diff/change.ts'
import { hasNewTemplate } from '../../diff/rollout.ts'
import { previousHook, type Unit, waitsFor } from '../../diff/unit.ts'
import { isFollowed } from '../../sources/argocd/unit.ts'
import { isRelease, settingsOf } from '../../sources/helm/release.ts'
import type { ChangeSet } from '../change-set.ts'
import { isUnheardOf, makerOf } from '../future-state/makers.ts'
import { type Outlook, outlookOf, type Prospect, stateAt, turnAt } from '../future-state/outlook.ts'
import {
  CONFIG_MAP,
  isTargetPort,
  partsOf,
  provides,
  type Reference,
  referencesOf,
  SECRET,
} from '../future-state/references.ts'
import { END, type Moment, type Turn } from '../future-state/timeline.ts'
import { type ChangeRule, placeOf, type RuleContext, type Verdict } from '../rule.ts'
import { acceptFlag, titleOf, writerOf } from '../wording.ts'
import { lacksOfApplications } from './application-lacks.ts'
import { keepingOf } from './keeping.ts'

const ID = 'broken-reference'

interface Referrer {
  id: ObjectId
  manifest: Manifest
  /** What it referred to before this run. */
  earlier: Manifest | undefined
  neededAt: Moment
  unit?: Unit
  change?: Change
  isHook?: boolean
  /** It may never need what it names, or somebody else may correct it. */
  mayCope?: boolean
}

interface Break {
  referrer: Referrer
  reference: Reference
  target: Prospect
  /** The turn that takes the target away, if it is there now. */
  loss?: Turn
  isCertain: boolean
}

export const brokenReference: ChangeRule = {
  id: ID,
  check(changeSet, context) {
    const outlook = outlookOf(changeSet)
    const referrers = [...ofUnits(outlook), ...hooksIn(changeSet, outlook), ...bystanders(outlook)]
    const groups = new Map<string, [Break, ...Break[]]>()
    for (const referrer of referrers)
      for (const found of referencesOf(referrer.manifest).flatMap(
        (it) => breakOf(referrer, it, changeSet) ?? [],
      )) {
        const key = `${keyOf(found.target.id)} ${found.loss ? '' : keyOf(referrer.id)}`
        groups.set(key, [found, ...(groups.get(key) ?? [])])
      }
    const verdicts = [...groups.values()].map(
      (breaks): Verdict => ({
        severity: breaks.some(({ isCertain }) => isCertain) ? 'error' : 'warning',
        isAcceptable: true,
        ...(breaks[0].loss ? takenAway(breaks, breaks[0].loss, context) : lacking(breaks)),
      }),
    )
    return [...verdicts, ...lacksOfApplications(changeSet)]
  },
}

/** A Pod waits for what it lacks. So only the end counts, unless Helm waits for that Pod. */
function ofUnits({ touched, timeline }: Outlook): Referrer[] {
  return touched.flatMap(({ id, now, last, change }) => {
    if (!last || !change || (change.hook && !change.desired)) return []
    const unit = change.desired?.unit
    const isAwaited = unit && settingsOf(unit).waits && hasNewTemplate(change) && !/Job$/.test(id.kind)
    const neededAt = isAwaited ? timeline.momentOf(unit) : END
    return isSpent(change)
      ? []
      : { id, manifest: last, earlier: now, neededAt, unit, change, mayCope: replicasOf(last) === 0 }
  })
}

/** A Job or a Pod that exists has got what it needed. */
function isSpent({ id, action }: Change): boolean {
  return (
    ['Job', 'Pod'].includes(id.kind) && isBuiltIn(id.group) && action !== 'create' && action !== 'recreate'
  )
}

function hooksIn({ units }: ChangeSet, { timeline }: Outlook): Referrer[] {
  return units
    .flatMap(({ hooks }) => hooks)
    .filter(({ id, isDeletedAfter }) => ['Job', 'Pod'].includes(id.kind) || !isDeletedAfter)
    .map((hook) => {
      const { id, manifest, unit } = hook
      const neededAt = ['Job', 'Pod'].includes(id.kind) ? timeline.momentOf(hook) : END
      return { id, manifest, earlier: previousHook(unit, id), neededAt, unit, isHook: true }
    })
}

/** What no unit has, and refers to something that the sync takes away. */
function bystanders(outlook: Outlook): Referrer[] {
  const isWithdrawn = ({ now, last }: Prospect): boolean =>
    now !== undefined && (!last || partsOf(now).some((part) => !partsOf(last).includes(part)))
  const found = outlook.touched.filter(isWithdrawn).flatMap(({ id }) => outlook.referrersOf(id))
  return [...new Map(found.map((it) => [keyOf(it.id), it])).values()].flatMap(({ id, now, last }) => {
    if (!now || !last || outlook.known(id)) return []
    const { metadata } = now
    const isDeclared =
      helmOwner(metadata) || metadata.managedFields?.some(({ manager }) => isKubectl(manager))
    // Operators write their own workloads, and many programs register their own webhooks as they start.
    const isGenerated = Boolean(metadata.ownerReferences?.length) || (!id.namespace && !isDeclared)
    return { id, manifest: last, earlier: now, neededAt: END, mayCope: isGenerated || replicasOf(last) === 0 }
  })
}

function breakOf(referrer: Referrer, reference: Reference, changeSet: ChangeSet): Break | undefined {
  const { neededAt, earlier, unit, isHook, mayCope } = referrer
  const { need, part } = reference
  if (need === 'optional') return undefined
  const outlook = outlookOf(changeSet)
  const isSame = (it: Reference): boolean =>
    keyOf(it.target) === keyOf(reference.target) && it.part === part && it.need !== 'optional'
  const isNew = !referencesOf(earlier).some(isSame)
  const mayBeBroken = isNew || isHook || mayLoseOwner(reference.target, outlook)
  const target = mayBeBroken ? outlook.find(reference.target) : outlook.known(reference.target)
  if (!target || provides(stateAt(target, neededAt), reference)) return undefined

  const loss = provides(target.now, reference) ? turnAt(target, neededAt) : undefined
  if (!loss && (need === 'helpful' || !(isNew || isHook))) return undefined
  const maker = makerOf(changeSet, target, { after: loss?.at, before: neededAt, except: referrer.id })
  if (maker === 'known') return undefined
  const mayBeMade = isUnheardOf(target) && isKind(target.id, SECRET, CONFIG_MAP)
  if ((isUnheardOf(target) && unit?.mayBeProvided.includes('objects')) || (mayBeMade && !isNew))
    return undefined

  const arrival = arrivalOf(target, reference, neededAt)
  // Argo CD syncs its Applications side by side, and while Helm waits.
  const mayArriveInTime =
    (changeSet.isConcurrent || isFollowed(arrival?.unit)) &&
    arrival &&
    unit &&
    arrival.unit !== unit &&
    !waitsFor(arrival.unit, unit)
  // An Ingress often leads to what an operator makes, and starts to work when that arrives.
  const mayFollow = !loss && referrer.id.kind === 'Ingress' && isUnheardOf(target)
  const mayFit = referrer.id.kind === 'Ingress' && isTargetPort(stateAt(target, neededAt), reference)
  const isGuess = maker || mayCope || mayBeMade || mayArriveInTime || mayFollow || mayFit
  return { referrer, reference, target, loss, isCertain: need === 'required' && !isGuess }
}

/** An operator's Secret or Service goes with its custom resource. */
function mayLoseOwner({ namespace }: ObjectId, { deleted }: Outlook): boolean {
  return deleted.some(({ id }) => !isBuiltIn(id.group) && [namespace, ''].includes(id.namespace))
}

function arrivalOf({ turns }: Prospect, reference: Reference, after: Moment): Turn | undefined {
  return turns.find(({ at, object }) => at > after && provides(object, reference))
}

function takenAway(breaks: [Break, ...Break[]], loss: Turn, context: RuleContext): Omit<Verdict, 'severity'> {
  const [{ target }] = breaks
  const { change, unit } = loss
  const object = change?.id ?? target.id
  const referrers = [...new Set(breaks.map(({ referrer }) => describeObject(referrer.id)))].sort()
  const need = `which ${listOf(referrers, 3)} ${referrers.length > 1 ? 'need' : 'needs'}`
  const accept = `If that is meant, pass ${acceptFlag(ID, object)}.`
  const place = change ? placeOf(change) : { object }
  if (loss.object)
    return {
      ...place,
      message: `The sync takes ${partsIn(breaks)} out of it, ${need}`,
      fix: `Keep that in the chart or its values, or first change what needs it. ${accept}`,
    }
  const deleted = keyOf(object) === keyOf(target.id) ? 'it' : `it, and with it ${describeObject(target.id)}`
  const { drop, hook } = change ?? {}
  if (!change || !drop || drop.cause === 'hook')
    return {
      ...place,
      message: `It is a hook of ${titleOf(unit)}, and ${writerOf(unit)} deletes ${deleted}, ${need}`,
      fix:
        hook && !drop?.isRoutine && isRelease(unit)
          ? `It was a template, and Helm deletes it as one. Make it a template again, or in the chart give the hook the annotation ${RESOURCE_POLICY}: keep, and no delete policy hook-succeeded. ${accept}`
          : `Make it an ordinary template, or take hook-succeeded out of its delete policy. ${accept}`,
    }
  const { means, command, hasRemedy } = keepingOf(change, context)
  return {
    ...place,
    message: `${isFollowed(unit) ? 'Argo CD' : 'The sync'} deletes ${deleted}, ${need}`,
    fix: `First change what needs it${means && `, or keep it with ${means}`}. ${accept}${command}`,
    offers: hasRemedy
      ? [{ do: 'keep', why: `${listOf(referrers, 3)} would lose ${describeObject(target.id)}.` }]
      : undefined,
  }
}

function lacking(breaks: [Break, ...Break[]]): Omit<Verdict, 'severity'> {
  const [{ referrer, reference, target }] = breaks
  const { id, neededAt, change, isHook } = referrer
  const name = describeObject(target.id)
  const exists = stateAt(target, neededAt) !== undefined
  const subject = `${isHook ? 'This hook' : 'It'} needs ${exists ? `${partsIn(breaks)} of ` : ''}${name}`
  const place = change ? placeOf(change) : { object: id }
  const accept = `If something else will provide it, pass ${acceptFlag(ID, id)}.`
  const arrival = arrivalOf(target, reference, neededAt)
  if (arrival)
    return {
      ...place,
      message: `${subject}, and ${titleOf(arrival.unit)} brings that only after ${writerOf(referrer.unit ?? arrival.unit)} has waited for it`,
      fix:
        arrival.unit === referrer.unit || isFollowed(arrival.unit)
          ? `Have the chart bring it first, as an early hook of a lower weight, or bring it in a sync of its own. ${accept}`
          : `Put ${namespacedName(arrival.unit)} in the \`needs\` of its release. ${accept}`,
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
      fix: `Add it to ${name}, or give the chart the right name. ${accept}`,
    }
  const last = turnAt(target, neededAt)
  return {
    ...place,
    message: `${subject}, ${last ? `which ${titleOf(last.unit)} will have deleted by then` : 'which neither exists nor comes with this sync'}`,
    fix:
      change?.desired?.origin === 'crds'
        ? `Every read or write in another version would fail. Keep the old CRD, or pass --skip-crds, until the chart names the right Service. ${accept}`
        : `${last ? 'Keep it in its chart, and not as a hook with the delete policy hook-succeeded' : 'Create it first'}, or give the chart the right name. ${accept}`,
  }
}

function partsIn(breaks: [Break, ...Break[]]): string {
  const parts = [...new Set(breaks.flatMap(({ reference }) => reference.part ?? []))].sort()
  return `${isService(breaks[0].target.id) ? 'port' : 'key'}${parts.length > 1 ? 's' : ''} ${listOf(parts, 5)}`
}
