import { formatPath } from '../../../objects/fields/field-path.ts'
import { isBuiltIn } from '../../../objects/kinds.ts'
import { type LabelSelector, selects } from '../../../objects/labels.ts'
import type { Manifest } from '../../../objects/object.ts'
import { textAt, valueAt } from '../../../objects/value-at.ts'
import { needsSurgePod, replicasOf, templatePathOf } from '../../../objects/workload.ts'
import { parseQuantity } from '../../../util/units.ts'
import type { ChangeSet } from '../../diff/change-set.ts'
import { type Change, isRelabelling } from '../../model/change.ts'
import { futureStateOf } from '../future-state/future-state.ts'
import { chartHookScripts, helmfileHookCommands } from '../future-state/hook-scripts.ts'
import { type PodDryRun, podDryRuns } from '../future-state/pod-dry-runs.ts'
import { type ChangeRule, locationOf, type RuleVerdict } from '../rule.ts'

const ENFORCED_LEVEL = 'pod-security.kubernetes.io/enforce'

/** One admission controller, recognised by the wording of its refusal. */
interface AdmissionCheck {
  pattern: RegExp
  fix: string
  /** Whether this change may alter the controller's verdict on a Pod in the namespace. */
  isAffectedBy(change: Change, namespace: string): boolean
  /** Whether the change certainly ends this refusal. */
  isLiftedBy?(change: Change, refusal: string): boolean
}

const setsResources: AdmissionCheck['isAffectedBy'] = ({ id }, namespace) =>
  ['LimitRange', 'ResourceQuota'].includes(id.kind) && id.namespace === namespace
const liftsQuota: AdmissionCheck['isLiftedBy'] = ({ id, after }, refusal) =>
  id.kind === 'ResourceQuota' &&
  /quota: ([^,:]+)/.exec(refusal)?.[1] === id.name &&
  (!after || hasRoom(after, refusal))

const FULL_QUOTA: AdmissionCheck = {
  pattern: /^exceeded quota/,
  fix: 'Make room in the quota, or let the old Pod go before the new one starts.',
  isAffectedBy: setsResources,
  isLiftedBy: liftsQuota,
}
const ADMISSION_CHECKS: AdmissionCheck[] = [
  FULL_QUOTA,
  {
    pattern: /^failed quota/,
    fix: 'Give those containers the requests and limits that the quota demands, or add a LimitRange with defaults.',
    isAffectedBy: setsResources,
    isLiftedBy: liftsQuota,
  },
  {
    pattern:
      /^\[?(minimum|maximum) \S+ usage per|max limit to request ratio|must be less than or equal to \S+ limit/,
    fix: "Bring its requests and limits within the namespace's LimitRange.",
    isAffectedBy: setsResources,
  },
  {
    pattern: /^violates PodSecurity/,
    fix: `Change the Pod's settings through the chart's values, or the namespace's label ${ENFORCED_LEVEL}.`,
    isAffectedBy: ({ id, fields }, namespace) =>
      id.kind === 'Namespace' &&
      id.name === namespace &&
      fields.some(({ path }) => formatPath(path).includes(ENFORCED_LEVEL)),
    isLiftedBy: ({ after }) =>
      (textAt(after, ['metadata', 'labels', ENFORCED_LEVEL]) ?? 'privileged') === 'privileged',
  },
]
const POLICY: AdmissionCheck = {
  pattern: /./,
  fix: "Change the Pod template through the chart's values, or exempt it from the policy.",
  isAffectedBy: ({ id, fields }, namespace) =>
    id.group === 'admissionregistration.k8s.io' ||
    (id.kind === 'Namespace' && id.name === namespace) ||
    (!isBuiltIn(id.group) &&
      /polic|constraint|kyverno|gatekeeper/i.test(`${id.group} ${id.kind}`) &&
      fields.length > 0),
}

export const podRefused: ChangeRule = {
  id: 'pod-refused',
  needsCluster: true,
  check: (changeSet) => podDryRuns(changeSet).flatMap((trial) => verdictOn(trial, changeSet) ?? []),
}

function verdictOn(
  { change, admission: { refusal }, isIncomplete, tryOld }: PodDryRun,
  changeSet: ChangeSet,
): RuleVerdict | undefined {
  const { id, after } = change
  if (!refusal || !after) return undefined
  const check = ADMISSION_CHECKS.find(({ pattern }) => pattern.test(refusal)) ?? POLICY
  const { changes, units } = changeSet
  const relevant = changes.filter(
    (it) => it.action !== 'none' && !isRelabelling(it) && check.isAffectedBy(it, id.namespace),
  )
  if (relevant.some((it) => check.isLiftedBy?.(it, refusal))) return undefined
  const old = tryOld?.()
  // A refusal that the old template gets too is not this run's fault, unless a full quota now blocks a rollout that
  // needs an extra Pod.
  if (old?.refusal === refusal && !(check === FULL_QUOTA && needsSurgePod(after))) return undefined

  const mayChange =
    relevant.length > 0 ||
    helmfileHookCommands(units, 'presync').length > 0 ||
    chartHookScripts(units).some((script) => script.includes(ENFORCED_LEVEL)) ||
    (check === POLICY && (isIncomplete || changesParameters(refusal, changeSet)))
  const isCertain =
    old &&
    (!old.refusal || FULL_QUOTA.pattern.test(old.refusal)) &&
    check !== FULL_QUOTA &&
    !mayChange &&
    replicasOf(after) > 0
  return {
    ...locationOf(change),
    severity: isCertain ? 'error' : 'warning',
    message: `The API server refuses a Pod of its new template${mayChange ? ', though this sync may change that' : ''}: ${refusal}`,
    fix: check.fix,
    acceptIf: 'its controller is exempt',
  }
}

/**
 * Whether the sync changes the parameters of the ValidatingAdmissionPolicy that refused, which come from an object
 * that its binding names.
 */
function changesParameters(refusal: string, changeSet: ChangeSet): boolean {
  const name = /with binding '([^']+)'/.exec(refusal)?.[1]
  const id = {
    group: 'admissionregistration.k8s.io',
    kind: 'ValidatingAdmissionPolicyBinding',
    namespace: '',
  }
  if (!name) return false
  const binding = futureStateOf(changeSet).find({ ...id, name })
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

/**
 * Whether the new quota has room for the Pod. The refusal has the amounts: `requested: pods=1, used: pods=4, limited:
 * pods=4`.
 */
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
