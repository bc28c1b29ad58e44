import fc from 'fast-check'
import { LAST_APPLIED } from '../../src/objects/object.ts'

const some = (fields) => fc.record(fields, { requiredKeys: [], noNullPrototype: true })
const value = fc.constantFrom('1', '2')
const map = some({ a: value, b: value })
const keyed = (names, rest) =>
  fc.subarray(names).chain((chosen) => fc.tuple(...chosen.map((name) => rest.map((it) => ({ name, ...it })))))
const container = fc
  .tuple(
    value,
    some({
      env: keyed(['A', 'B'], fc.record({ value })),
      ports: fc.subarray([{ containerPort: 80 }, { containerPort: 53, protocol: 'UDP' }]),
      args: fc.array(value, { maxLength: 2 }),
      resources: some({ limits: some({ cpu: value, memory: value }) }),
      imagePullPolicy: fc.constant('Always'),
      livenessProbe: some({ periodSeconds: fc.constant(5) }).map((it) => ({
        tcpSocket: { port: 80 },
        ...it,
      })),
    }),
  )
  .map(([tag, rest]) => ({ image: `app:${tag}`, ...rest }))

/** What a writer might want of a Deployment, from so few choices that writers often overlap. */
export const content = fc.record({
  metadata: some({ labels: map, annotations: map, finalizers: fc.subarray(['a.io/a', 'a.io/b']) }),
  spec: some({ replicas: fc.constantFrom(2, 3), revisionHistoryLimit: fc.constant(4) }),
  pod: some({
    nodeSelector: map,
    tolerations: fc.subarray([
      { key: 'a', operator: 'Exists' },
      { key: 'b', operator: 'Exists' },
    ]),
    volumes: keyed(['one', 'two'], fc.constantFrom({ emptyDir: {} })),
    securityContext: some({ runAsUser: fc.constantFrom(1, 2) }),
  }),
  main: container,
  sidecars: keyed(['side'], container),
})

export const manifestOf = (name, { metadata, spec, pod, main, sidecars }) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name, ...metadata },
  spec: {
    ...spec,
    selector: { matchLabels: { app: name } },
    template: {
      metadata: { labels: { app: name } },
      spec: { ...pod, containers: [{ name: 'app', ...main }, ...sidecars] },
    },
  },
})

/** Each value by its path. A list is one value, unless Kubernetes merges it by item. */
function leaves(node, path = '') {
  if (/(args|tolerations|nodeSelector)$/.test(path)) return [[path, JSON.stringify(node)]]
  if (typeof node !== 'object' || node === null) return [[path, node]]
  const keyOf = (item) => item.name ?? item.containerPort ?? item
  const children = Array.isArray(node) ? node.map((item) => [keyOf(item), item]) : Object.entries(node)
  return children.flatMap(([key, child]) => leaves(child, `${path}/${key}`))
}

export const valuesOf = ({ metadata: { labels, annotations, finalizers }, spec }) => {
  const { [LAST_APPLIED]: _, ...own } = annotations ?? {}
  return Object.fromEntries(leaves({ labels: labels ?? {}, own, finalizers: finalizers ?? [], spec }))
}

/** The server stores no empty list or map. */
export const withoutEmpties = (values) =>
  Object.fromEntries(Object.entries(values).filter(([, it]) => it !== '[]' && it !== '{}'))
