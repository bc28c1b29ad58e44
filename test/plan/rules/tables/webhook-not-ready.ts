import { configMap, webhookConfiguration } from '../../../support/objects.ts'
import { error, upgrade, warning } from '../../../support/plain.ts'

const webhook = webhookConfiguration('guard', { service: { namespace: 'n', name: 'guard' } }, ['*'])
const hooked = configMap('c', {}, { labels: { hooked: 'guard' } })
const facts = { c: { refusal: { reason: 'webhook', message: 'failed calling webhook "guard.example.com"' } } }
const arriving = (hasEndpoints) => ({
  set: { webhooks: { hasEndpoints: new Map([['n/guard', hasEndpoints]]), namespaceLabels: new Map() } },
})

export default [
  ['it fails now', upgrade([], [hooked], { facts }), error('c', 'nothing earlier in the sync touches that')],
  [
    'an earlier release removes it',
    {
      releases: { first: { was: [webhook] }, app: { is: [hooked] } },
      facts: { ...facts, guard: { action: 'delete', after: undefined } },
    },
  ],
  [
    'it arrives before its Pods',
    upgrade([], [webhook, hooked], arriving(false)),
    warning('guard', 'has no endpoints'),
  ],
  ['its Pods are there', upgrade([], [webhook, hooked], arriving(true))],
]
