import { unlessForbidden } from '../kube/api-error.ts'
import type { KubeClient } from '../kube/client.ts'
import type { Discovery } from '../kube/discovery.ts'
import { listAll } from '../kube/pages.ts'
import type { Resource } from '../kube/resource.ts'
import type { LiveObject } from '../objects/object.ts'
import { listAt } from '../objects/value-at.ts'
import type { Webhook } from './webhooks.ts'
import { hasRuleFor, webhooksIn } from './webhooks.ts'

const KINDS = [
  'MutatingWebhookConfiguration',
  'ValidatingWebhookConfiguration',
  'MutatingAdmissionPolicy',
  'ValidatingAdmissionPolicy',
]

/** Gives whether a webhook or a policy may have a say in an update of a kind. If they may not be read, any may. */
export async function readAdmission(
  kube: KubeClient,
  discovery: Discovery,
): Promise<(resource: Resource) => boolean> {
  const resources = KINDS.flatMap((kind) =>
    discovery.versionsOf({ group: 'admissionregistration.k8s.io', kind }).slice(0, 1),
  )
  const rulesOf = async (resource: Resource): Promise<Webhook[]> =>
    (await listAll<LiveObject>(kube, resource, {})).flatMap((item) => [
      ...webhooksIn({ ...item, kind: resource.kind }),
      { name: '', rules: listAt(item, ['spec', 'matchConstraints', 'resourceRules']) as Webhook['rules'] },
    ])
  const judges = (await unlessForbidden(Promise.all(resources.map(rulesOf))))?.flat()
  return ({ group, plural }) =>
    judges?.some((it) => hasRuleFor(it, { group, resource: plural, operation: 'UPDATE' })) ?? true
}
