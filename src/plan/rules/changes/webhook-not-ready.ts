import { selects } from '../../../objects/labels.ts'
import { describeObject, type Manifest } from '../../../objects/object.ts'
import { failsClosed, hasRuleFor, type Webhook, webhooksIn } from '../../../objects/webhook.ts'
import { listOf } from '../../../util/text.ts'
import type { ChangeSet } from '../../diff/change-set.ts'
import { newFailClosedWebhooks, type WebhookFacts } from '../../diff/webhooks.ts'
import { type Change, unitOf } from '../../model/change.ts'
import { isServerSide, type Unit } from '../../model/unit.ts'
import { isApplicationUnit } from '../../sources/argocd/unit.ts'
import { settingsOf } from '../../sources/helm/release.ts'
import { type ChangeRule, eachChange, type RuleVerdict } from '../rule.ts'

const WEBHOOK_BACKEND_KINDS = ['Deployment', 'StatefulSet', 'DaemonSet', 'Service']

export const webhookNotReady: ChangeRule = {
  id: 'webhook-not-ready',
  needsCluster: true,
  check: (changeSet, context) => [...failingNow(changeSet, context), ...newWebhookVerdicts(changeSet)],
}

/** Reports a dry run that failed because an existing webhook is down. */
const failingNow = eachChange((change, { changes, units }): RuleVerdict | undefined => {
  const { refusal, desired } = change
  if (refusal?.reason !== 'webhook' || !desired) return undefined
  const name = /failed calling webhook "(.*?)"/.exec(refusal.message)?.[1]
  const earlier = changes.filter(
    (other) => other.action !== 'none' && comesBefore(units, changes, other, change),
  )
  const own = (object: Manifest | undefined): Webhook | undefined =>
    webhooksIn(object).find((it) => it.name === name)
  const configuration = earlier.find(({ before }) => own(before))
  const successor = own(configuration?.after)
  if (configuration && !(successor && failsClosed(successor))) return undefined

  const namespace = /https:\/\/[\w-]+\.([\w-]+)\.svc\b/.exec(refusal.message)?.[1]
  const mayRecover =
    configuration ||
    earlier.some(
      ({ id, action }) =>
        id.namespace === namespace && WEBHOOK_BACKEND_KINDS.includes(id.kind) && action !== 'delete',
    ) ||
    settingsOf(desired.unit).helmfileHooks.some(({ event }) => event === 'presync')
  return {
    severity: mayRecover ? 'warning' : 'error',
    message: `It is written through a webhook that fails now, ${mayRecover ? 'though an earlier part of the sync may bring it back' : 'and nothing earlier in the sync touches that'}: ${refusal.message}`,
    fix: `Bring the webhook's Pods back. If nothing needs it any more, delete its configuration, or set its failurePolicy to Ignore.`,
    isAcceptable: true,
  }
})

/** Reports a webhook that the sync adds and then writes through, before anything has waited for its Pods. */
function newWebhookVerdicts({ changes, units, webhooks }: ChangeSet): RuleVerdict[] {
  return changes.flatMap((configuration) =>
    newFailClosedWebhooks(configuration).flatMap((webhook): RuleVerdict[] => {
      const service = webhook.clientConfig?.service
      const release = configuration.desired?.unit
      const label = `${service?.namespace}/${service?.name}`
      if (!service || webhooks.hasEndpoints.get(label)) return []
      const matched = changes.filter(
        (change) =>
          comesBefore(units, changes, configuration, change) &&
          !(settingsOf(release).waits && unitOf(change) !== release) &&
          intercepts(webhook, change, webhooks),
      )
      if (matched.length === 0) return []
      const endpoints =
        webhooks.hasEndpoints.get(label) === false
          ? 'has no endpoints'
          : 'may have no endpoints (this user may not look)'
      return [
        {
          severity: 'warning',
          object: configuration.id,
          message: `This sync adds the Fail webhook ${webhook.name}, whose Service ${label} ${endpoints}, and then writes ${listOf(
            matched.map(({ id }) => describeObject(id)),
            3,
          )}, which it matches`,
          fix: `${isApplicationUnit(release) ? 'Put those objects in a later sync wave' : 'Set `wait: true` on the release that brings it, and put those objects in a release that needs it'}. Or set its failurePolicy to Ignore for this one upgrade.`,
        },
      ]
    }),
  )
}

/**
 * Whether one change is made before the other: `crds/` come first, then each release in order, which applies its
 * objects before it deletes any.
 */
function comesBefore(units: Unit[], changes: Change[], one: Change, other: Change): boolean {
  const rank = (change: Change): number => {
    const release = unitOf(change)
    return release && change.desired?.origin !== 'crds' ? units.indexOf(release) : -1
  }
  return (rank(one) - rank(other) || changes.indexOf(one) - changes.indexOf(other)) < 0
}

function intercepts(webhook: Webhook, { id, action, after, desired }: Change, facts: WebhookFacts): boolean {
  // Helm 4 applies even what has not changed.
  const isWritten = desired && (action !== 'none' || isServerSide(desired))
  if (!isWritten || webhook.matchConditions?.length || webhooksIn(after).length > 0) return false

  const plural =
    desired.resource?.plural ?? `${id.kind.toLowerCase()}s`.replace(/ys$/, 'ies').replace(/ss$/, 'ses')
  const operation = action === 'create' || action === 'recreate' ? 'CREATE' : 'UPDATE'
  return (
    hasRuleFor(webhook, { group: id.group, resource: plural, operation }) &&
    selects(webhook.objectSelector, after?.metadata.labels) &&
    (!id.namespace || selects(webhook.namespaceSelector, facts.namespaceLabels.get(id.namespace)))
  )
}
