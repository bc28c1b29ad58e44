import { unlessForbidden } from '../../clients/kube/api-error.ts'
import type { KubeClient } from '../../clients/kube/client.ts'
import type { Discovery } from '../../clients/kube/discovery.ts'
import { listFlatMap } from '../../clients/kube/pages.ts'
import type { Resource } from '../../objects/kinds.ts'
import type { LiveObject } from '../../objects/object.ts'
import { listAt } from '../../objects/value-at.ts'
import { hasRuleFor, type Webhook, webhooksIn } from './webhooks.ts'

const CONFIGURATIONS = ['MutatingWebhookConfiguration', 'ValidatingWebhookConfiguration']
const POLICIES = ['MutatingAdmissionPolicy', 'ValidatingAdmissionPolicy']

/** Gives whether a webhook or a policy may have a say in an update of a kind. If they may not be read, any may. */
export async function readAdmission(
  kube: KubeClient,
  discovery: Discovery,
): Promise<(resource: Resource) => boolean> {
  const ofPolicies = listEach(kube, discovery, POLICIES).then((policies) =>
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
  return (await listEach(kube, discovery, CONFIGURATIONS)).flatMap(webhooksIn)
}

async function listEach(kube: KubeClient, discovery: Discovery, kinds: string[]): Promise<LiveObject[]> {
  const lists = kinds.map((kind) => {
    const [resource] = discovery.versionsOf({ group: 'admissionregistration.k8s.io', kind })
    return resource ? listFlatMap(kube, resource, {}, (item: LiveObject) => [{ ...item, kind }]) : []
  })
  return (await Promise.all(lists)).flat()
}
