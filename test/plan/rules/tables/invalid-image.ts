import { cronJob, deployment, hook, job, widget, withImage, withPod } from '../../../support/objects.ts'
import { error, upgrade, warning } from '../../../support/plain.ts'

const web = deployment('web')
const nightly = (image, spec = {}) => cronJob('nightly', job('nightly', image), spec)
const custom = (spec) => widget('example.com/v1', 'w', spec)
const inside = (image) =>
  custom({ pools: [{ podTemplate: { spec: { containers: [{ name: 'app', image }] } } }] })

export default [
  [
    "a CronJob's tag is empty",
    upgrade([nightly('app:1')], [nightly('app:')]),
    error('nightly', '"app:" of its container app cannot be parsed, since its tag is empty'),
  ],
  ['it is suspended', upgrade([], [nightly('app:', { suspend: true })]), warning('nightly')],
  ['it was so before', upgrade([nightly('app:')], [nightly('app:', { schedule: '@daily' })])],
  ['it is valid', upgrade([web], [withImage(web, 'registry.example:5000/team/app:1.2_b')])],
  [
    "an init container's registry is empty",
    upgrade([web], [withPod(web, { initContainers: [{ name: 'first', image: '/tools:1' }] })]),
    error('web', 'container first'),
  ],
  [
    'a hook has a number for a tag',
    upgrade([], [hook(job('migrate', 'app:1.234567e+06'))]),
    error('migrate', 'malformed'),
  ],
  [
    'a custom workload has capitals',
    upgrade([], [custom(withImage(web, 'team/App:1').spec)]),
    error('w', 'capital'),
  ],
  ['a Pod template is deep in a custom resource', upgrade([], [inside('app:')]), warning('w')],
  ['and has a placeholder', upgrade([], [inside('app:{{inputs.tag}}')])],
  ['a policy has a pattern', upgrade([], [{ ...inside('*:latest'), kind: 'Policy' }])],
]
