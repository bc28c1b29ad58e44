import {
  claim,
  cronJob,
  database,
  deployment,
  hook,
  job,
  kept,
  mounting,
  onClaim,
  widget,
  withImage,
  withPod,
} from '../../../support/objects.ts'
import { error, upgrade, warning } from '../../../support/plain.ts'

const [old, live] = [database('db'), [claim('data-db-0')]]
const web = deployment('web')
const user = widget('example.com/v1', 'w', { claimName: 'a' })
const backup = hook(onClaim(job('backup'), 'a'))
const withSidecar = (set) =>
  withPod(set, { containers: [...set.spec.template.spec.containers, { name: 'logs', image: 'logs:1' }] })

export default [
  [
    'a custom resource goes on using the claim',
    upgrade([onClaim(web, 'a'), user], [web, user], { live: [claim('a')] }),
  ],
  [
    'a StatefulSet is renamed',
    upgrade([old], [database('store')], { live }),
    error('db', 'StatefulSet n/store starts on data-store-0'),
  ],
  [
    'its claim template is',
    upgrade([old], [database('db', 'files')], { live }),
    error('db', 'it starts on files-db-0'),
  ],
  ['and mounted elsewhere', upgrade([old], [database('db', 'cache', '/cache')], { live }), warning('db')],
  ['the new claim exists', upgrade([old], [database('store')], { live: [...live, claim('data-store-0')] })],
  ['the old one does not', upgrade([old], [database('store')])],
  [
    'the new names give the same claim',
    upgrade([database('db', 'data-main')], [database('main-db')], { live: [claim('data-main-db-0')] }),
  ],
  ['another program takes its place', upgrade([old], [withImage(database('store'), 'other:1')], { live })],
  [
    'a hook copies the data',
    upgrade([old], [database('store'), hook(onClaim(job('copy'), 'data-db-0'))], { live }),
  ],
  [
    'a kept claim is renamed',
    upgrade([onClaim(web, 'a'), kept(claim('a'))], [onClaim(web, 'b'), claim('b')]),
    error('web', 'its claim a'),
  ],
  [
    'a claim that is deleted is for deletes-data',
    upgrade([onClaim(web, 'a'), claim('a')], [onClaim(web, 'b'), claim('b')]),
  ],
  [
    'the new one is a clone',
    upgrade(
      [onClaim(web, 'a'), kept(claim('a'))],
      [onClaim(web, 'b'), { ...claim('b'), spec: { dataSource: { name: 'a' } } }],
    ),
  ],
  [
    'it gets another kind and image',
    upgrade([onClaim(web, 'a'), kept(claim('a'))], [withImage(database('web'), 'other:1')]),
    error('web'),
  ],
  [
    'the two share only a sidecar',
    upgrade([withSidecar(old)], [withSidecar(withImage(database('store'), 'other:1'))], { live }),
  ],
  [
    'an emptyDir takes its place',
    upgrade([onClaim(web, 'a'), kept(claim('a'))], [mounting(web, { emptyDir: {} })]),
    error('web', 'an emptyDir'),
  ],
  [
    'no volume at all does',
    upgrade([onClaim(web, 'a')], [web], { live: [claim('a')] }),
    error('web', 'its claim a, while it has no volume at /data'),
  ],
  [
    'the volume stays, and loses its mount',
    upgrade([onClaim(web, 'a')], [withPod(onClaim(web, 'a'), {}, { volumeMounts: [] })], {
      live: [claim('a')],
    }),
    error('web'),
  ],
  [
    'an ephemeral volume does',
    upgrade([onClaim(web, 'a')], [mounting(web, { ephemeral: {} })], { live: [claim('a')] }),
    error('web', 'ephemeral'),
  ],
  [
    'a share does',
    upgrade([onClaim(web, 'a')], [mounting(web, { nfs: { path: '/' } })], { live: [claim('a')] }),
  ],
  [
    'another workload goes on mounting it',
    upgrade([onClaim(web, 'a')], [web], { live: [claim('a'), onClaim(deployment('own'), 'a')] }),
  ],
  [
    'only a CronJob does',
    upgrade([onClaim(web, 'a')], [web, cronJob('backup', onClaim(job('backup'), 'a'))], {
      live: [claim('a')],
    }),
    warning('web', 'Only a CronJob'),
  ],
  ['the workload goes', upgrade([onClaim(web, 'a')], [], { live: [claim('a')] })],
  [
    'a hook has always mounted it',
    upgrade([onClaim(web, 'a'), backup], [web, backup], { live: [claim('a')] }),
    error('web'),
  ],
  [
    'a workload of no replicas does',
    upgrade([onClaim(web, 'a')], [web], {
      live: [claim('a'), onClaim(deployment('own', { replicas: 0 }), 'a')],
    }),
    error('web'),
  ],
  [
    'a custom resource takes it over',
    upgrade([onClaim(web, 'a')], [web, widget('example.com/v1', 'w', { storage: { existingClaim: 'a' } })], {
      live: [claim('a')],
    }),
  ],
  [
    'a workload of the same image comes, with no volume',
    upgrade([onClaim(web, 'a')], [deployment('mailer')], { live: [claim('a')] }),
    warning('web'),
  ],
  [
    'among several, the nearest name is the successor',
    upgrade([old], [deployment('mailer'), database('new-db')], { live }),
    error('db', 'new-db'),
  ],
]
