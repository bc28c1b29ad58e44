export const configMap = (name: string, data = {}, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, ...metadata },
  data,
})

export const secret = (name: string, stringData) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name },
  stringData,
})

export const namespace = (name: string, labels = {}) => ({
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: { name, labels },
})

export const deployment = (
  name: string,
  spec = {},
  containers = [{ name: 'app', image: 'app:1' }],
  metadata = {},
) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name, ...metadata },
  spec: {
    selector: { matchLabels: { app: name } },
    template: { metadata: { labels: { app: name } }, spec: { containers } },
    ...spec,
  },
})

/** Defines the kind Widget in `group`. The first version is stored; without `fields`, anything goes in a spec. */
export const widgetCrd = (
  group: string,
  { versions = ['v1'], fields = undefined, scope = 'Namespaced' } = {},
) => {
  const spec = fields
    ? { type: 'object', properties: Object.fromEntries(fields.map((field) => [field, { type: 'string' }])) }
    : { type: 'object', 'x-kubernetes-preserve-unknown-fields': true }
  const status = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true }
  const schema = { openAPIV3Schema: { type: 'object', properties: { spec, status } } }
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `widgets.${group}` },
    spec: {
      group,
      scope,
      names: { kind: 'Widget', plural: 'widgets' },
      versions: versions.map((name, index) => ({ name, served: true, storage: index === 0, schema })),
    },
  }
}

export const widget = (apiVersion: string, name: string, spec = {}) => ({
  apiVersion,
  kind: 'Widget',
  metadata: { name },
  spec,
})

/** Enough text to put an object over the default threshold. */
export const LARGE = 'x'.repeat(140_000)

export const service = (name: string, spec = {}) => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name },
  spec: { selector: { app: name }, ports: [{ name: 'http', port: 80 }], ...spec },
})

export const claim = (name: string, storage = '1Gi', metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { name, ...metadata },
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage } } },
})

export const job = (name: string, image = 'app:1', metadata = {}) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name, ...metadata },
  spec: { template: { spec: { restartPolicy: 'Never', containers: [{ name: 'app', image }] } } },
})

export const statefulSet = (name: string, spec = {}) => ({
  ...deployment(name, { serviceName: name, ...spec }),
  kind: 'StatefulSet',
})

/** A Deployment's spec with another selector. */
export const selecting = (labels) => ({
  selector: { matchLabels: labels },
  template: { metadata: { labels }, spec: { containers: [{ name: 'app', image: 'app:2' }] } },
})

/** Fails closed, for the scene's objects that have the label `hooked`. */
export const webhookConfiguration = (name: string, clientConfig, resources = ['configmaps']) => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingWebhookConfiguration',
  metadata: { name },
  webhooks: [
    {
      name: `${name}.example.com`,
      clientConfig,
      objectSelector: { matchLabels: { hooked: name } },
      rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE', 'UPDATE'], resources }],
      sideEffects: 'None',
      timeoutSeconds: 1,
      admissionReviewVersions: ['v1'],
    },
  ],
})

export const annotated = (object, annotations) => ({
  ...object,
  metadata: { ...object.metadata, annotations: { ...object.metadata.annotations, ...annotations } },
})

export const hook = (object, events = 'pre-install,pre-upgrade', deletePolicy = undefined) =>
  annotated(object, { 'helm.sh/hook': events, 'helm.sh/hook-delete-policy': deletePolicy })

export const kept = (object) => annotated(object, { 'helm.sh/resource-policy': 'keep' })

/** The API server refuses its name. No plan looks at that, so Helm fails after it has applied all else. */
export const failingHook = () => hook(configMap('Invalid'), 'post-install,post-upgrade')

export const ownedBy = (object, ...owners) => ({
  ...object,
  metadata: {
    ...object.metadata,
    ownerReferences: owners.map(({ apiVersion, kind, metadata: { name, uid } }) => ({
      apiVersion,
      kind,
      name,
      uid,
    })),
  },
})

/** Its claims are data-NAME-0 and so on, and go when it is scaled down. */
export const shrinkingSet = (name: string, replicas: number) =>
  statefulSet(name, {
    replicas,
    podManagementPolicy: 'Parallel',
    persistentVolumeClaimRetentionPolicy: { whenScaled: 'Delete' },
    volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claim('').spec }],
  })

/** The workload, with these fields in its Pod's spec and in its first container. */
export const withPod = (workload, spec = {}, container = {}) => {
  const { template } = workload.spec
  const [first, ...others] = template.spec.containers
  const containers = [{ ...first, ...container }, ...others]
  return {
    ...workload,
    spec: { ...workload.spec, template: { ...template, spec: { ...template.spec, containers, ...spec } } },
  }
}

export const withImage = (workload, image: string) => withPod(workload, {}, { image })

/** It reads one key as a variable, or without a key all of them. */
export const reading = (workload, kind: 'secret' | 'configMap', name: string, key = undefined, more = {}) =>
  withPod(
    workload,
    {},
    key
      ? { env: [{ name: 'A', valueFrom: { [`${kind}KeyRef`]: { name, key, ...more } } }] }
      : { envFrom: [{ [`${kind}Ref`]: { name, ...more } }] },
  )

export const mounting = (workload, source, mount = {}) =>
  withPod(
    workload,
    { volumes: [{ name: 'volume', ...source }] },
    { volumeMounts: [{ name: 'volume', mountPath: '/data', ...mount }] },
  )

export const onClaim = (workload, claimName: string) =>
  mounting(workload, { persistentVolumeClaim: { claimName } })

/** Its claims are VOLUME-NAME-0 and so on. */
export const database = (name: string, volume = 'data', mountPath = '/data') =>
  withPod(
    statefulSet(name, { volumeClaimTemplates: [{ metadata: { name: volume }, spec: claim('').spec }] }),
    {},
    { volumeMounts: [{ name: volume, mountPath }] },
  )

export const onNodePort = (name: string, nodePort: number) =>
  service(name, { type: 'NodePort', ports: [{ name: 'http', port: 80, nodePort }] })

/** It has two versions, and converts through this Service. */
export const convertingCrd = (group: string, service, versions = ['v1', 'v2']) => {
  const crd = widgetCrd(group, { versions })
  const webhook = { conversionReviewVersions: ['v1'], clientConfig: { service } }
  return { ...crd, spec: { ...crd.spec, conversion: { strategy: 'Webhook', webhook } } }
}

export const coreObject = (kind: string, name: string, spec = undefined) => ({
  apiVersion: 'v1',
  kind,
  metadata: { name },
  spec,
})

export const resource = (
  apiVersion: string,
  kind: string,
  name: string,
  spec = undefined,
  metadata = {},
) => ({
  apiVersion,
  kind,
  metadata: { name, ...metadata },
  spec,
})

export const labelled = (object, labels) => ({ ...object, metadata: { ...object.metadata, labels } })

/** The workload declares these ports, given by name. */
export const listening = (workload, ports) =>
  withPod(
    workload,
    {},
    { ports: Object.entries(ports).map(([name, containerPort]) => ({ name, containerPort })) },
  )

/** Its port 80 leads to this port of its Pods. */
export const serviceTo = (name: string, targetPort, spec = {}) =>
  service(name, { ports: [{ name: 'http', port: 80, targetPort }], ...spec })

export const networkPolicy = (name: string, ingress = undefined, spec = {}) =>
  resource('networking.k8s.io/v1', 'NetworkPolicy', name, { podSelector: {}, ingress, ...spec })

export const budget = (name: string, limit, app = 'web') =>
  resource('policy/v1', 'PodDisruptionBudget', name, { ...limit, selector: { matchLabels: { app } } })

export const autoscaler = (name: string, target, minReplicas = 1) =>
  resource('autoscaling/v2', 'HorizontalPodAutoscaler', name, {
    scaleTargetRef: { apiVersion: target.apiVersion, kind: target.kind, name: target.metadata.name },
    minReplicas,
    maxReplicas: 9,
  })

export const cronJob = (name: string, workload = job(name), spec = {}) =>
  resource('batch/v1', 'CronJob', name, {
    schedule: '0 0 1 1 *',
    jobTemplate: { spec: workload.spec },
    ...spec,
  })

/** It routes each `host/path` to port 80 of a Service. */
export const ingress = (name: string, routes, spec = {}) =>
  resource('networking.k8s.io/v1', 'Ingress', name, {
    rules: Object.entries(routes).map(([route, to]) => {
      const [, host, path] = /^([^/]*)(.*)$/.exec(route)
      const backend = { service: { name: to, port: { number: 80 } } }
      return { host: host || undefined, http: { paths: [{ path, pathType: 'Prefix', backend }] } }
    }),
    ...spec,
  })

export const ingressClass = (name: string, isDefault = false) =>
  annotated(resource('networking.k8s.io/v1', 'IngressClass', name, { controller: 'example.com/edge' }), {
    'ingressclass.kubernetes.io/is-default-class': String(isDefault),
  })

export const gateway = (name: string, listener = {}) =>
  resource('gateway.networking.k8s.io/v1', 'Gateway', name, {
    listeners: [{ name: 'http', port: 80, protocol: 'HTTP', ...listener }],
  })

export const httpRoute = (name: string, host: string, backend = {}, parent = {}) =>
  resource('gateway.networking.k8s.io/v1', 'HTTPRoute', name, {
    parentRefs: [{ name: 'edge', ...parent }],
    hostnames: [host],
    rules: [{ backendRefs: [{ name: 'web', port: 80, ...backend }] }],
  })
