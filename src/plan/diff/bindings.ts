import type { KubeClient } from '../../clients/kube/client.ts'
import { type Identity, readIdentity } from '../../clients/kube/permissions.ts'
import type { Manifest } from '../../objects/object.ts'
import { listAt, textAt } from '../../objects/value-at.ts'
import type { Change } from './change.ts'

/** Marks the bindings that only a recreation could change, and that this user may draw its own rights from. */
export async function withDeployersBindings(kube: KubeClient, changes: Change[]): Promise<Change[]> {
  const isAtStake = ({ id, refusal, leftover }: Change): boolean =>
    id.group === 'rbac.authorization.k8s.io' && id.kind.endsWith('Binding') && Boolean(refusal ?? leftover)
  if (!changes.some(isAtStake)) return changes
  const identity = await readIdentity(kube)
  return changes.map((change) =>
    isAtStake(change) ? { ...change, bindsDeployer: !identity || binds(change.before, identity) } : change,
  )
}

function binds(binding: Manifest | undefined, { username, groups = [] }: Identity): boolean {
  return listAt(binding, ['subjects']).some((subject) => {
    const [kind, name = '', namespace = binding?.metadata.namespace] = ['kind', 'name', 'namespace'].map(
      (key) => textAt(subject, [key]),
    )
    if (kind === 'Group') return groups.includes(name)
    return username === (kind === 'ServiceAccount' ? `system:serviceaccount:${namespace}:${name}` : name)
  })
}
