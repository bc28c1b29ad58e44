import { annotated, configMap, deployment, mounting, reading, withImage } from '../../../support/objects.ts'
import { upgrade, warning } from '../../../support/plain.ts'

const [old, next] = [configMap('settings', { a: '1', b: '1' }), configMap('settings', { a: '2', b: '1' })]
const web = deployment('web')
const whole = reading(web, 'configMap', 'settings')
const file = (mount) => mounting(web, { configMap: { name: 'settings' } }, mount)
const beside = (workload, later = workload) => upgrade([old, workload], [next, later])

export default [
  ['variables', beside(whole), warning('settings', 'Deployment n/web reads a only as it starts')],
  ['of a workload of no release', upgrade([old], [next], { live: [whole] }), warning('settings')],
  ['a file that is mounted by its path', beside(file({ subPath: 'a' })), warning('settings')],
  ['a folder, which the kubelet updates', beside(file())],
  ['a key that stays', beside(reading(web, 'configMap', 'settings', 'b'))],
  ['it restarts', beside(whole, withImage(whole, 'app:2'))],
  [
    'it restarts too early',
    {
      releases: { app: { was: [whole], is: [withImage(whole, 'app:2')] }, base: { was: [old], is: [next] } },
    },
    warning('settings'),
  ],
  ['Reloader restarts it', beside(annotated(whole, { 'reloader.stakater.com/auto': 'true' }))],
]
