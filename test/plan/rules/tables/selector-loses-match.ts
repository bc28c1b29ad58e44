import { deployment, labelled, resource, selecting, service } from '../../../support/objects.ts'
import { upgrade, warning } from '../../../support/plain.ts'

const custom = (kind, name, spec, labels = {}) => resource('example.com/v1', kind, name, spec, { labels })
const team = { matchLabels: { team: 'a' } }
const scraper = (monitorSelector = team, name = 'main') => custom('Scraper', name, { monitorSelector })
const monitor = (labels = team.matchLabels, name = 'web') => custom('PortMonitor', name, {}, labels)
const watcher = (spec = {}) => custom('ServiceMonitor', 'watch', { selector: team, ...spec })
const [front, bare] = [labelled(service('web'), team.matchLabels), service('web')]
const web = (labels) => deployment('web', selecting({ app: 'web', ...labels }))
const elsewhere = (object) => ({ ...object, metadata: { ...object.metadata, namespace: 'other' } })
const skipped = (was, is, other) => ({
  releases: { app: { was, is }, base: { was: [other], is: [other], skipped: {} } },
  live: [other],
})

export default [
  [
    'an object loses the label',
    upgrade([scraper(), monitor()], [scraper(), monitor({})]),
    warning('web', 'The monitorSelector of Scraper n/main matches PortMonitor n/web now'),
  ],
  ['and the selector follows', upgrade([scraper(), monitor()], [scraper({}), monitor({})])],
  ['it is renamed as well', upgrade([scraper(), monitor()], [scraper(), monitor({}, 'new')]), warning('web')],
  ['or only renamed', upgrade([scraper(), monitor()], [scraper(), monitor(undefined, 'new')])],
  ['or dropped', upgrade([scraper(), monitor()], [scraper()])],
  ['the selecting resource is dropped', upgrade([scraper(), monitor()], [monitor({})])],
  ['or its selector', upgrade([scraper(), monitor()], [scraper(null), monitor()])],
  [
    'another resource takes the match over',
    upgrade([scraper(), monitor()], [scraper(), scraper({}, 'second'), monitor({})]),
  ],
  ['a selector is narrowed', upgrade([scraper({}), monitor({})], [scraper(), monitor({})]), warning('main')],
  [
    'the field names another kind',
    upgrade(
      [custom('Scraper', 'main', { ruleSelector: team }), monitor()],
      [custom('Scraper', 'main', { ruleSelector: team }), monitor({})],
    ),
  ],
  [
    'a Service loses a label that a skipped release selects by',
    skipped([front], [bare], watcher()),
    warning('web', 'ServiceMonitor n/watch matches Service n/web'),
  ],
  ['in another namespace', skipped([front], [bare], elsewhere(watcher()))],
  [
    'which looks into this one',
    skipped([front], [bare], elsewhere(watcher({ namespaceSelector: { matchNames: ['n'] } }))),
    warning('web'),
  ],
  [
    'another Service of the same Pods gets it',
    upgrade([watcher(), front], [watcher(), bare, labelled(service('metrics', bare.spec), team.matchLabels)]),
  ],
  [
    'Pods lose a label',
    skipped([web(team.matchLabels)], [web()], custom('PodMonitor', 'watch', { selector: team })),
    warning('web', 'the Pods of Deployment n/web'),
  ],
  [
    'that a plain map selects by',
    skipped([web(team.matchLabels)], [web()], custom('Gateway', 'edge', { selector: team.matchLabels })),
    warning('web'),
  ],
  ['that only Services are selected by', skipped([web(team.matchLabels)], [web()], watcher())],
  [
    'or only nodes',
    skipped([web(team.matchLabels)], [web()], custom('Cluster', 'db', { nodeSelector: team.matchLabels })),
  ],
  [
    'a selector stays in its own namespace',
    skipped([front], [bare], elsewhere(watcher({ namespaceSelector: { any: false } }))),
  ],
]
