import { database, deployment, withImage, withPod } from '../../../support/objects.ts'
import { upgrade, warning } from '../../../support/plain.ts'

const running = (image) => withImage(database('db'), image)
const going = (from, to) => upgrade([running(from)], [running(to)])
const migrating = withPod(running('postgres:16'), {
  initContainers: [{ name: 'first', image: 'tools:1', command: ['pg_upgrade'] }],
})

export default [
  [
    'PostgreSQL gets a new major version',
    going('postgres:15.4', 'registry.example:5000/postgresql:16.1.0-r2'),
    warning(
      'db',
      'from postgres:15.4 to postgresql:16.1.0-r2, which may not open the data on its claim data-db-0',
    ),
  ],
  ['or a minor one', going('postgres:15.4', 'postgres:15.9-alpine')],
  ['something migrates the data first', upgrade([running('postgres:15')], [migrating])],
  [
    'it has no claim',
    upgrade([withImage(deployment('db'), 'postgres:15')], [withImage(deployment('db'), 'postgres:16')]),
  ],
  ['its tag is no version', going('postgres:15', 'postgres:latest')],
  ['Redis goes back', going('redis:7.2.0', 'redis:7.0.12'), warning('db')],
  ['by a patch', going('redis:7.2.5', 'redis:7.2.4')],
  ['or forward', going('redis:7.2', 'redis:8')],
  ['MongoDB skips a major version', going('mongo:5.0', 'mongo:7.0'), warning('db')],
  ['another program goes back', going('shop:2', 'shop:1')],
]
