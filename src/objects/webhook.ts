import type { LabelSelector } from './labels.ts'
import type { Manifest } from './object.ts'
import { listAt } from './value-at.ts'

export interface Webhook {
  name: string
  failurePolicy?: string
  clientConfig?: { url?: string; service?: { namespace: string; name: string } }
  rules?: {
    apiGroups?: string[]
    apiVersions?: string[]
    operations?: string[]
    resources?: string[]
    scope?: string
  }[]
  namespaceSelector?: LabelSelector
  objectSelector?: LabelSelector
  matchConditions?: unknown[]
}

export function webhooksIn(object: Manifest | undefined): Webhook[] {
  return object?.kind.endsWith('WebhookConfiguration') ? (listAt(object, ['webhooks']) as Webhook[]) : []
}

export function failsClosed({ failurePolicy }: Pick<Webhook, 'failurePolicy'>): boolean {
  return failurePolicy !== 'Ignore'
}

export function hasRuleFor(
  { rules = [] }: Webhook,
  write: {
    group: string
    resource: string
    operation: string
    version?: string
    scope?: 'Cluster' | 'Namespaced'
  },
): boolean {
  const allows = (list: string[] | undefined, value: string): boolean =>
    list?.some((it) => [value, '*', '*/*'].includes(it)) ?? false
  return rules.some(
    (rule) =>
      allows(rule.apiGroups, write.group) &&
      allows(rule.resources, write.resource) &&
      allows(rule.operations, write.operation) &&
      (!write.version || allows(rule.apiVersions, write.version)) &&
      (!write.scope || allows([rule.scope ?? '*'], write.scope)),
  )
}
