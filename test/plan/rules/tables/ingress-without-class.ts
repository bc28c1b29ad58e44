import { annotated, deployment, ingress, ingressClass, withPod } from '../../../support/objects.ts'
import { upgrade, warning } from '../../../support/plain.ts'

const [edge, bare] = [deployment('edge'), ingress('shop', { 'shop.example.com/': 'web' })]
const classed = { ...bare, spec: { ...bare.spec, ingressClassName: 'edge' } }
const [plain, preferred] = [ingressClass('edge'), ingressClass('edge', true)]
const live = [bare]

export default [
  [
    'a controller starts to ship a class',
    upgrade([edge], [edge, plain], { live }),
    warning('edge', 'stop serving Ingress n/shop'),
  ],
  ['which is the default', upgrade([edge], [edge, preferred], { live })],
  [
    'and is told to serve the others too',
    upgrade([edge], [withPod(edge, {}, { args: ['--watch-ingress-without-class=true'] }), plain], { live }),
  ],
  ['the Ingress gets the class in the same sync', upgrade([edge, bare], [edge, plain, classed])],
  [
    'it has the old annotation',
    upgrade([edge], [edge, plain], { live: [annotated(bare, { 'kubernetes.io/ingress.class': 'edge' })] }),
  ],
  ['the controller is new', upgrade(undefined, [edge, plain], { live })],
  [
    'a class stops being the default',
    upgrade([preferred], [plain], { live }),
    warning('edge', 'no longer be the default'),
  ],
  ['and another becomes it', upgrade([preferred], [plain, ingressClass('next', true)], { live })],
  [
    'an Ingress loses its class',
    upgrade([classed], [bare], { live: [plain] }),
    warning('shop', 'loses its class edge'),
  ],
  ['which is the default anyway', upgrade([classed], [bare], { live: [preferred] })],
  [
    'it is renamed as it loses its class',
    upgrade([classed], [{ ...bare, metadata: { name: 'door' } }]),
    warning('shop'),
  ],
]
