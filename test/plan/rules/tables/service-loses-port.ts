import { deployment, listening, service, serviceTo } from '../../../support/objects.ts'
import { upgrade, warning } from '../../../support/plain.ts'

const [web, front] = [listening(deployment('web'), { http: 8080 }), serviceTo('web', 'http')]
const [renamed, moved] = [listening(web, { main: 8080 }), listening(web, { http: 9090 })]
const byNumber = serviceTo('web', 8080)

const both = listening(web, { http: 8080, stats: 9090 })
const stats = { name: 'stats', port: 9090 }
const wide = service('web', { ports: [...front.spec.ports, stats] })

export default [
  [
    'a port is dropped that the Pods still declare',
    upgrade([both, wide], [both, front]),
    warning('web', 'no Service will lead to port 9090 (stats)'),
  ],
  [
    'and another Service gets it',
    upgrade([both, wide], [both, front, service('stats', { ...wide.spec, ports: [stats] })]),
  ],
  [
    'a port gets another name and number',
    upgrade([web, front], [web, service('web', { ports: [{ port: 8080 }] })]),
  ],
  ['the Pods rename the port', upgrade([web, front], [renamed, front]), warning('web', 'only 8080 (main)')],
  ['and the Service follows', upgrade([web, front], [renamed, serviceTo('web', 'main')])],
  [
    'a Service of no release does not',
    upgrade([web], [renamed], { live: [service('own', front.spec)] }),
    warning('web', 'Port 80 of Service n/own'),
  ],
  ['they renumber it, and the Service has the name', upgrade([web, front], [moved, front])],
  ['or the number', upgrade([web, byNumber], [moved, byNumber]), warning('web', 'lead to port 8080')],
  [
    'the Service loses its targetPort',
    upgrade([web, front], [web, service('web')]),
    warning('web', 'lead to port 80 of'),
  ],
  [
    'a renamed Service has the wrong one',
    upgrade([web, front], [web, serviceTo('door', 'main', { selector: { app: 'web' } })]),
    warning('web', 'port main'),
  ],
  ['the Pods only stop declaring ports', upgrade([web, byNumber], [deployment('web'), byNumber])],
  ['which a name needs', upgrade([web, front], [deployment('web'), front]), warning('web', 'no port')],
  ['it led nowhere before', upgrade([renamed, front], [listening(web, { other: 1 }), front])],
  ['the port goes on both sides', upgrade([web, front], [deployment('web'), service('web', { ports: [] })])],
  [
    'the Service gets another protocol',
    upgrade([web, front], [web, service('web', { ports: [{ ...front.spec.ports[0], protocol: 'UDP' }] })]),
    warning('web'),
  ],
]
