import {
  deployment,
  listening,
  networkPolicy,
  selecting,
  serviceTo,
  withPod,
} from '../../../support/objects.ts'
import { upgrade, warning } from '../../../support/plain.ts'

const [web, front] = [listening(deployment('web'), { http: 8080 }), serviceTo('web', 'http')]
const app = [web, front]
const allowing = (...ports) => networkPolicy('rules', [{ ports }])
const [denyAll, byNumber, byName] = [
  networkPolicy('deny'),
  allowing({ port: 8080 }),
  allowing({ port: 'http' }),
]
const neighbours = networkPolicy('neighbours', [{ from: [{ podSelector: {} }] }])
const renamed = [listening(web, { main: 8080 }), serviceTo('web', 'main')]
const onlyFor = (policy, matchLabels) => ({
  ...policy,
  spec: { ...policy.spec, podSelector: { matchLabels } },
})
const tiered = (tier) => listening(deployment('web', selecting({ app: 'web', tier })), { http: 8080 })

export default [
  [
    "a new policy has the Service's port for the Pods'",
    upgrade(app, [...app, allowing({ port: 80 })]),
    warning('rules', 'Service n/web serves port 8080 (http) of Deployment n/web'),
  ],
  ['it has the right one', upgrade(app, [...app, byNumber])],
  ['by its name', upgrade(app, [...app, byName])],
  ['in a range', upgrade(app, [...app, allowing({ port: 8000, endPort: 8999 })])],
  [
    'for another protocol',
    upgrade(app, [...app, allowing({ port: 8080, protocol: 'UDP' })]),
    warning('rules'),
  ],
  ['it admits only some clients', upgrade(app, [...app, neighbours])],
  [
    'it limits only what goes out',
    upgrade(app, [...app, networkPolicy('out', [], { policyTypes: ['Egress'] })]),
  ],
  ['it selects other Pods', upgrade(app, [...app, onlyFor(denyAll, { app: 'db' })])],
  ['another policy opens the port', upgrade(app, [...app, denyAll], { live: [byNumber] })],
  [
    'that one is dropped',
    upgrade([...app, byNumber], app, { live: [denyAll] }),
    warning('rules', 'NetworkPolicy n/deny will admit nobody'),
  ],
  ['and was the only one', upgrade([...app, byNumber], app)],
  ['the app is in no release', upgrade([], [denyAll], { live: app }), warning('deny')],
  ['the port was closed before', upgrade([...app, denyAll], [...app, denyAll, allowing({ port: 1 })])],
  ['no Service serves it', upgrade([web], [web, denyAll])],
  [
    'the Pods are on the network of their node',
    upgrade(
      [withPod(web, { hostNetwork: true }), front],
      [withPod(web, { hostNetwork: true }), front, denyAll],
    ),
  ],
  [
    'the port is renumbered',
    upgrade(app, [listening(web, { http: 9090 }), front], { live: [byNumber] }),
    warning('web', 'port 9090'),
  ],
  [
    'it is renamed, and stays open to some',
    upgrade(app, renamed, { live: [byName, neighbours] }),
    warning('web', 'fewer clients'),
  ],
  [
    'and the rule follows',
    upgrade([...app, byName], [...renamed, allowing({ port: 'main' })], { live: [neighbours] }),
  ],
  [
    'the Pods lose the label that lets clients in',
    upgrade([tiered('a'), front], [tiered('b'), front], {
      live: [denyAll, onlyFor(byNumber, { tier: 'a' })],
    }),
    warning('web'),
  ],
]
