import { unlessForbidden } from '../../clients/kube/api-error.ts'
import { BatchReader } from '../../clients/kube/batch-reader.ts'
import { readEndpointCounts } from '../../clients/kube/endpoints.ts'
import { NAMESPACES } from '../../objects/kinds.ts'
import { failsClosed, type Webhook, webhooksIn } from '../../objects/webhook.ts'
import type { Session } from '../../state/session.ts'
import type { Change } from '../model/change.ts'

export interface WebhookFacts {
  /**
   * Whether the Service of each new webhook has a ready endpoint, by `namespace/name`. It is undefined if the user may
   * not look.
   */
  hasEndpoints: Map<string, boolean | undefined>
  namespaceLabels: Map<string, Record<string, string>>
}

export const NO_WEBHOOK_FACTS: WebhookFacts = { hasEndpoints: new Map(), namespaceLabels: new Map() }

/** The webhooks that start to fail closed with this change. */
export function newFailClosedWebhooks({ before, after }: Change): Webhook[] {
  const present = webhooksIn(before)
    .filter(failsClosed)
    .map(({ name }) => name)
  return webhooksIn(after).filter((webhook) => failsClosed(webhook) && !present.includes(webhook.name))
}

/**
 * Reads what is needed to tell whether the webhooks that this run adds will block it. A dry run already shows that for
 * existing ones.
 */
export async function readWebhookFacts(session: Session, changes: Change[]): Promise<WebhookFacts> {
  const services = changes
    .flatMap(newFailClosedWebhooks)
    .flatMap(({ clientConfig }) => clientConfig?.service ?? [])
  if (services.length === 0) return NO_WEBHOOK_FACTS
  const objects = new BatchReader(session)
  const endpoints = services.map(async ({ namespace, name }) => {
    const counts = await unlessForbidden(
      readEndpointCounts(objects, { namespace, name }, { hasPorts: false }),
    )
    return [`${namespace}/${name}`, counts && counts.ready > 0] as const
  })
  const labels = [...new Set(changes.map(({ id }) => id.namespace).filter(Boolean))].map(async (name) => {
    const rendered = changes.find(({ id }) => id.kind === 'Namespace' && id.name === name)?.after?.metadata
    const metadata = rendered ?? (await unlessForbidden(objects.getMetadata(NAMESPACES, { name })))
    return [name, { ...metadata?.labels, 'kubernetes.io/metadata.name': name }] as const
  })
  const [hasEndpoints, namespaceLabels] = await Promise.all([Promise.all(endpoints), Promise.all(labels)])
  return { hasEndpoints: new Map(hasEndpoints), namespaceLabels: new Map(namespaceLabels) }
}
