import { CRON_JOBS, isKind, SERVICE_ACCOUNTS } from '../../../objects/kinds.ts'
import {
  describeObject,
  idOf,
  keyOf,
  type Manifest,
  type ObjectId,
  objectId,
} from '../../../objects/object.ts'
import { textAt } from '../../../objects/value-at.ts'
import { keepsPodsRunning, podLabelsOf, podTemplateOf } from '../../../objects/workload.ts'
import { futureStateOf } from '../future-state/future-state.ts'
import { alters } from './affected.ts'
import { type Link, type Relation, relationRule } from './relation.ts'

const AZURE_LABEL = 'azure.workload.identity/use'

/** The annotations that tie an account to a cloud's identity, each with the label that its Pods need too, if any. */
const ANNOTATIONS: Record<string, string | undefined> = {
  'eks.amazonaws.com/role-arn': undefined,
  'iam.gke.io/gcp-service-account': undefined,
  'azure.workload.identity/client-id': AZURE_LABEL,
  'pod-identity.alibabacloud.com/role-name': undefined,
}

/** The key is the annotation. */
interface Identity extends Link {
  account: ObjectId
  role: string
}

/** A workload runs as an account that a cloud knows. */
const hasIdentity: Relation<Identity> = {
  subjectsOf(changed, future) {
    const { id, now, last } = changed
    if (!isKind(id, SERVICE_ACCOUNTS)) {
      const isWorkload = keepsPodsRunning(now) || isKind(id, CRON_JOBS)
      return isWorkload && alters(changed, (it) => [it && accountOf(it), podLabelsOf(it)?.[AZURE_LABEL]])
        ? [changed]
        : []
    }
    // An account that is deleted while its workload needs it is for `broken-reference` to report.
    if (!last || rolesOf(now).every(([key]) => last.metadata.annotations?.[key])) return []
    const matches = (workload: Manifest): boolean => accountOf(workload).name === id.name
    const kinds = [...future.workloadKinds(), CRON_JOBS]
    return future.search(kinds, { namespace: id.namespace, topic: `runs as ${id.name}`, matches }).timelines
  },
  linksOf(workload, cluster) {
    const account = accountOf(workload)
    return rolesOf(cluster.get(account) ?? undefined).map(([key, role]) => {
      const label = ANNOTATIONS[key]
      return {
        key,
        account,
        role,
        isBroken: label !== undefined && podLabelsOf(workload)?.[label] !== 'true',
      }
    })
  },
  // The cloud trusts an account by its namespace and name. Another role, or an account that exists, has a trust of its own.
  continues: (old, next, future) =>
    keyOf(old.account) === keyOf(next.account) ||
    old.role !== next.role ||
    future.find(next.account)?.now !== undefined,
}

export const losesCloudIdentity = relationRule(
  'loses-cloud-identity',
  hasIdentity,
  ({ subject, heirs: [heir], lost: [first], next }, changeSet) => {
    if (!first || !heir?.last) return undefined
    const { was, broken } = first
    const account = accountOf(heir.last)
    // Nothing is known of an account that cannot be read.
    if (!futureStateOf(changeSet).find(account) && account.name !== 'default') return undefined
    const runs = `${describeObject(subject.id)} has a cloud identity through ${describeObject(was.account)}`
    const verdict = (outcome: string, fix: string) => ({
      severity: 'warning' as const,
      message: `${runs}, ${outcome}`,
      fix,
    })
    if (broken)
      return verdict(
        `and its Pods will lack the label ${ANNOTATIONS[broken.key]}`,
        'Give the Pods that label again, with the value "true".',
      )
    // A rollback returns to a name that the cloud has known.
    if (next.length > 0 && heir.change?.desired?.unit.action === 'rollback') return undefined
    if (next.length > 0)
      return verdict(
        `and will run as ${account.name}, a name that the cloud may not know`,
        `Keep the account's name, as with serviceAccount.name, or first let the cloud's role trust ${account.namespace}/${account.name}.`,
      )
    return verdict(
      keyOf(account) === keyOf(was.account)
        ? `which loses the annotation ${was.key}`
        : `and will run as ${account.name}, which lacks the annotation ${was.key}`,
      "Keep the account's name and that annotation. The chart may now take them from other values.",
    )
  },
)

function accountOf(workload: Manifest): ObjectId {
  const [name = 'default'] = ['serviceAccountName', 'serviceAccount'].flatMap(
    (field) => textAt(podTemplateOf(workload), ['spec', field]) ?? [],
  )
  return objectId(SERVICE_ACCOUNTS, idOf(workload).namespace, name)
}

function rolesOf(account: Manifest | undefined): [annotation: string, role: string][] {
  return Object.entries(account?.metadata.annotations ?? {}).filter(
    ([key, role]) => role && Object.hasOwn(ANNOTATIONS, key),
  )
}
