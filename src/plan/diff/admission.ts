import { unlessForbidden } from '../../clients/kube/api-error.ts'
import type { KubeClient } from '../../clients/kube/client.ts'
import type { Discovery } from '../../clients/kube/discovery.ts'
import { listFlatMap } from '../../clients/kube/pages.ts'
import { type Identity, readIdentity } from '../../clients/kube/permissions.ts'
import type { Resource } from '../../objects/kinds.ts'
import type { LiveObject, Manifest } from '../../objects/object.ts'
import { listAt, textAt } from '../../objects/value-at.ts'
import { hasRuleFor, type Webhook, webhooksIn } from '../../objects/webhook.ts'
import type { Change } from '../model/change.ts'

const CONFIGURATIONS = ['MutatingWebhookConfiguration', 'ValidatingWebhookConfiguration']
const POLICIES = ['MutatingAdmissionPolicy', 'ValidatingAdmissionPolicy']

/**
 * Returns a test of whether an admission webhook or policy may act on an update of a kind. If they cannot be read, any
 * kind counts.
 */
export async function readAdmissionTest(
  kube: KubeClient,
  discovery: Discovery,
): Promise<(resource: Resource) => boolean> {
  const ofPolicies = listAdmissionObjects(kube, discovery, POLICIES).then((policies) =>
    policies.map(
      (it): Webhook => ({
        name: it.metadata.name,
        rules: listAt(it, ['spec', 'matchConstraints', 'resourceRules']) as Webhook['rules'],
      }),
    ),
  )
  const judges = (await unlessForbidden(Promise.all([listWebhooks(kube, discovery), ofPolicies])))?.flat()
  return ({ group, plural }) =>
    judges?.some((it) => hasRuleFor(it, { group, resource: plural, operation: 'UPDATE' })) ?? true
}

export async function listWebhooks(kube: KubeClient, discovery: Discovery): Promise<Webhook[]> {
  return (await listAdmissionObjects(kube, discovery, CONFIGURATIONS)).flatMap(webhooksIn)
}

async function listAdmissionObjects(
  kube: KubeClient,
  discovery: Discovery,
  kinds: string[],
): Promise<LiveObject[]> {
  const lists = kinds.map((kind) => {
    const [resource] = discovery.versionsOf({ group: 'admissionregistration.k8s.io', kind })
    return resource ? listFlatMap(kube, resource, {}, (item: LiveObject) => [{ ...item, kind }]) : []
  })
  return (await Promise.all(lists)).flat()
}

/** Marks the role bindings that would have to be recreated, and through which this user may get their own permissions. */
export async function readDeployerBindings(kube: KubeClient, changes: Change[]): Promise<Change[]> {
  const isAtStake = ({ id, refusal, leftover }: Change): boolean =>
    id.group === 'rbac.authorization.k8s.io' && id.kind.endsWith('Binding') && Boolean(refusal ?? leftover)
  if (!changes.some(isAtStake)) return changes
  const identity = await readIdentity(kube)
  return changes.map((change) =>
    isAtStake(change)
      ? { ...change, mayBindCurrentUser: !identity || hasSubject(change.before, identity) }
      : change,
  )
}

function hasSubject(binding: Manifest | undefined, { username, groups = [] }: Identity): boolean {
  return listAt(binding, ['subjects']).some((subject) => {
    const [kind, name = '', namespace = binding?.metadata.namespace] = ['kind', 'name', 'namespace'].map(
      (key) => textAt(subject, [key]),
    )
    if (kind === 'Group') return groups.includes(name)
    return username === (kind === 'ServiceAccount' ? `system:serviceaccount:${namespace}:${name}` : name)
  })
}
