import { formatPath } from '../../../objects/fields/field-path.ts'
import { isBuiltIn } from '../../../objects/kinds.ts'
import { type LabelSelector, selects } from '../../../objects/labels.ts'
import type { Manifest } from '../../../objects/object.ts'
import { textAt, valueAt } from '../../../objects/value-at.ts'
import { needsSurgePod, replicasOf, templatePathOf } from '../../../objects/workload.ts'
import { parseQuantity } from '../../../util/units.ts'
import { type Change, isRelabelling } from '../../diff/change.ts'
import type { ChangeSet } from '../change-set.ts'
import { outlookOf } from '../future-state/outlook.ts'
import { commandsOfHooks, scriptsOfHooks } from '../future-state/programs.ts'
import { type PodTrial, podTrials } from '../future-state/trial-pods.ts'
import { type ChangeRule, placeOf, type Verdict } from '../rule.ts'
import { acceptFlag } from '../wording.ts'

const ID = 'pod-refused'
const ENFORCED_LEVEL = 'pod-security.kubernetes.io/enforce'

/** One sort of admission. */
interface Judge {
  says: RegExp
  fix: string
  /** Whether this change may alter its verdict on a Pod in the namespace. */
  heeds(change: Change, namespace: string): boolean
  /** Whether the change certainly ends this refusal. */
  relents?(change: Change, refusal: string): boolean
}

const setsResources: Judge['heeds'] = ({ id }, namespace) =>
  ['LimitRange', 'ResourceQuota'].includes(id.kind) && id.namespace === namespace
const liftsQuota: Judge['relents'] = ({ id, after }, refusal) =>
  id.kind === 'ResourceQuota' &&
  /quota: ([^,:]+)/.exec(refusal)?.[1] === id.name &&
  (!after || hasRoom(after, refusal))

const FULL_QUOTA: Judge = {
  says: /^exceeded quota/,
  fix: 'Make room in the quota, or let the old Pod go before the new one starts.',
  heeds: setsResources,
  relents: liftsQuota,
}
const JUDGES: Judge[] = [
  FULL_QUOTA,
  {
    says: /^failed quota/,
    fix: 'Give those containers the requests and limits that the quota demands, or add a LimitRange with defaults.',
    heeds: setsResources,
    relents: liftsQuota,
  },
  {
    says: /^\[?(minimum|maximum) \S+ usage per|max limit to request ratio|must be less than or equal to \S+ limit/,
    fix: "Bring its requests and limits within the namespace's LimitRange.",
    heeds: setsResources,
  },
  {
    says: /^violates PodSecurity/,
    fix: `Change the Pod's settings through the chart's values, or the namespace's label ${ENFORCED_LEVEL}.`,
    heeds: ({ id, fields }, namespace) =>
      id.kind === 'Namespace' &&
      id.name === namespace &&
      fields.some(({ path }) => formatPath(path).includes(ENFORCED_LEVEL)),
    relents: ({ after }) =>
      (textAt(after, ['metadata', 'labels', ENFORCED_LEVEL]) ?? 'privileged') === 'privileged',
  },
]
const POLICY: Judge = {
  says: /./,
  fix: "Change the Pod template through the chart's values, or exempt it from the policy.",
  heeds: ({ id, fields }, namespace) =>
    id.group === 'admissionregistration.k8s.io' ||
    (id.kind === 'Namespace' && id.name === namespace) ||
    (!isBuiltIn(id.group) &&
      /polic|constraint|kyverno|gatekeeper/i.test(`${id.group} ${id.kind}`) &&
      fields.length > 0),
}

export const podRefused: ChangeRule = {
  id: ID,
  needsCluster: true,
  check: (changeSet) => podTrials(changeSet).flatMap((trial) => verdictOn(trial, changeSet) ?? []),
}

function verdictOn(
  { change, admission: { refusal }, isIncomplete, tryOld }: PodTrial,
  changeSet: ChangeSet,
): Verdict | undefined {
  const { id, after } = change
  if (!refusal || !after) return undefined
  const judge = JUDGES.find(({ says }) => says.test(refusal)) ?? POLICY
  const { changes, units } = changeSet
  const bearing = changes.filter(
    (it) => it.action !== 'none' && !isRelabelling(it) && judge.heeds(it, id.namespace),
  )
  if (bearing.some((it) => judge.relents?.(it, refusal))) return undefined
  const old = tryOld?.()
  // A full quota is news to a rollout only if that needs room for one more Pod.
  if (old?.refusal === refusal && !(judge === FULL_QUOTA && needsSurgePod(after))) return undefined

  const mayChange =
    bearing.length > 0 ||
    commandsOfHooks(units, 'presync').length > 0 ||
    scriptsOfHooks(units).some((script) => script.includes(ENFORCED_LEVEL)) ||
    (judge === POLICY && (isIncomplete || changesParameters(refusal, changeSet)))
  const isCertain =
    old &&
    (!old.refusal || FULL_QUOTA.says.test(old.refusal)) &&
    judge !== FULL_QUOTA &&
    !mayChange &&
    replicasOf(after) > 0
  return {
    ...placeOf(change),
    severity: isCertain ? 'error' : 'warning',
    message: `The API server refuses a Pod of its new template${mayChange ? ', though this sync may change that' : ''}: ${refusal}`,
    fix: `${judge.fix}${isCertain ? ` If its controller is exempt, pass ${acceptFlag(ID, id)}.` : ''}`,
    isAcceptable: true,
  }
}

/** A ValidatingAdmissionPolicy takes them from an object that its binding names. */
function changesParameters(refusal: string, changeSet: ChangeSet): boolean {
  const name = /with binding '([^']+)'/.exec(refusal)?.[1]
  const id = {
    group: 'admissionregistration.k8s.io',
    kind: 'ValidatingAdmissionPolicyBinding',
    namespace: '',
  }
  if (!name) return false
  const binding = outlookOf(changeSet).find({ ...id, name })
  const reference = valueAt(binding?.now, ['spec', 'paramRef']) as
    | { name?: string; selector?: LabelSelector }
    | undefined
  const isNamed = ({ id, after }: Change): boolean =>
    reference?.name ? id.name === reference.name : selects(reference?.selector, after?.metadata.labels)
  return (
    (!binding || reference !== undefined) &&
    changeSet.changes.some(
      (it) => it.action !== 'none' && !templatePathOf(it.id) && !isRelabelling(it) && isNamed(it),
    )
  )
}

/** The refusal has the amounts: `requested: pods=1, used: pods=4, limited: pods=4`. */
function hasRoom(quota: Manifest, refusal: string): boolean {
  const amounts = (word: string): [string, number][] =>
    (new RegExp(`${word}: (\\S+?),? `).exec(refusal)?.[1]?.split(',') ?? []).map((pair) => {
      const [resource = '', quantity] = pair.split('=')
      return [resource, parseQuantity(quantity)]
    })
  const [requested, used] = [amounts('requested'), new Map(amounts('used'))]
  return (
    requested.length > 0 &&
    requested.every(([resource, amount]) => {
      const limit = valueAt(quota, ['spec', 'hard', resource])
      return limit === undefined || amount + (used.get(resource) ?? 0) <= parseQuantity(limit)
    })
  )
}
