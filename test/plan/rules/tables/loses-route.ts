import { gateway, httpRoute, ingress, ingressClass, resource, service } from '../../../support/objects.ts'
import { upgrade, warning } from '../../../support/plain.ts'

const web = service('web')
const door = (routes = { 'shop.example.com/': 'web' }, spec = {}) => ingress('door', routes, spec)
const api = door({ 'shop.example.com/api': 'web' })
const [edge, route] = [gateway('edge'), httpRoute('shop', 'shop.example.com')]
const inOther = (object) => ({ ...object, metadata: { ...object.metadata, namespace: 'other' } })
const open = gateway('edge', { allowedRoutes: { namespaces: { from: 'All' } } })
const fromAfar = inOther(httpRoute('shop', 'shop.example.com', {}, { namespace: 'n' }))
const across = httpRoute('shop', 'shop.example.com', { namespace: 'other' })
const grant = inOther(
  resource('gateway.networking.k8s.io/v1beta1', 'ReferenceGrant', 'grant', {
    from: [{ kind: 'HTTPRoute', namespace: 'n' }],
    to: [{ kind: 'Service' }],
  }),
)

export default [
  [
    'an Ingress is dropped',
    upgrade([web, door()], [web]),
    warning('door', 'routes shop.example.com/ to Service n/web now, and no route will'),
  ],
  ['with its app', upgrade([web, door()], [])],
  ['while its Service is renamed', upgrade([web, door()], [service('shop', web.spec)]), warning('door')],
  ['it is renamed', upgrade([web, door()], [web, ingress('gate', { 'shop.example.com/': 'web' })])],
  [
    'an Ingress of no release has the route too',
    upgrade([web, door()], [web], { live: [ingress('own', { 'shop.example.com/': 'web' })] }),
  ],
  ['its class never existed', upgrade([web, door(undefined, { ingressClassName: 'edge' })], [web])],
  [
    'its class does',
    upgrade([web, door(undefined, { ingressClassName: 'edge' })], [web], { live: [ingressClass('edge')] }),
    warning('door'),
  ],
  [
    'a class that goes missing is for broken-reference',
    upgrade([web, door()], [web, door(undefined, { ingressClassName: 'edge' })]),
  ],
  [
    "the host falls back to the chart's default",
    upgrade([web, door()], [web, door({ 'chart.example.com/': 'web' })]),
    warning('door'),
  ],
  ['a wildcard takes it', upgrade([web, door()], [web, door({ '*.example.com/': 'web' })])],
  [
    'the path goes to another Service',
    upgrade([web, door()], [web, service('new'), door({ 'shop.example.com/': 'new' })]),
  ],
  ['a path is widened', upgrade([web, api], [web, door()])],
  ['or narrowed', upgrade([web, door()], [web, api]), warning('door')],
  [
    'or left to a wider one of another Service',
    upgrade([web, api], [web, service('ui'), door({ 'shop.example.com/': 'ui' })]),
    warning('door', '/api'),
  ],
  ['or spelt as a pattern', upgrade([web, api], [web, door({ 'shop.example.com/api(/|$)(.*)': 'web' })])],
  ['an HTTPRoute takes over', upgrade([web, door()], [web, route], { live: [edge] })],
  [
    'which no listener takes',
    upgrade([web, door()], [web, route], { live: [gateway('edge', { hostname: '*.example.org' })] }),
    warning('door', 'no listener'),
  ],
  [
    "another controller's kind takes over",
    upgrade(
      [web, door()],
      [
        web,
        resource('traefik.io/v1alpha1', 'IngressRoute', 'door', {
          routes: [{ match: 'Host(`shop.example.com`)' }],
        }),
      ],
    ),
  ],
  ['an HTTPRoute is dropped', upgrade([web, route], [web], { live: [edge] }), warning('shop')],
  [
    'a Gateway shuts other namespaces out',
    upgrade([open], [edge], { live: [inOther(web), fromAfar] }),
    warning('edge', 'HTTPRoute other/shop'),
  ],
  ['or lets them in', upgrade([edge], [open], { live: [inOther(web), fromAfar] })],
  [
    'a ReferenceGrant is dropped',
    upgrade([grant], [], { live: [edge, across, inOther(web)] }),
    warning('grant', 'no ReferenceGrant'),
  ],
  [
    'a pattern is split into its alternatives',
    upgrade([web, door({ 'shop.example.com/(api|auth)': 'web' })], [web, api]),
  ],
  [
    'a route becomes a redirect',
    upgrade(
      [web, route],
      [web, { ...route, spec: { ...route.spec, rules: [{ filters: [{ type: 'RequestRedirect' }] }] } }],
      { live: [edge] },
    ),
  ],
  [
    'a listener stops taking its kind',
    upgrade([edge], [gateway('edge', { allowedRoutes: { kinds: [{ kind: 'GRPCRoute' }] } })], {
      live: [web, route],
    }),
    warning('edge'),
  ],
]
