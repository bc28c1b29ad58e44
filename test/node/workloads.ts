// Objects for the real node. Each container runs a script in busybox.
import { claim, deployment, job, service } from '../support/objects.ts'

export const PORT = 8080
/** Serves HTTP until it is told to stop. */
export const SERVE = `httpd -h /etc -p ${PORT}; trap exit TERM; sleep 365d & wait`
/** The same as process 1, which ignores SIGTERM, so that it lasts until its grace period is over. */
export const SERVE_STUBBORNLY = `exec httpd -f -h /etc -p ${PORT}`

/** Fails so many times, and then runs the script. A Pod's restarts share the count, and with `/shared` its successors. */
export const afterFailures = (count: number, script: string, folder = '/scratch') =>
  `echo try >>${folder}/tries; test $(grep -c . ${folder}/tries) -gt ${count} || exit 1; ${script}`

export const httpProbe = (path: string, settings = {}) => ({
  httpGet: { port: PORT, path },
  timeoutSeconds: 10,
  ...settings,
})
export const PROBED = { readinessProbe: httpProbe('/hostname', { periodSeconds: 5 }) }

const VOLUMES = {
  scratch: { emptyDir: {} },
  shared: { hostPath: { path: '/shared/{{ .Release.Namespace }}', type: 'DirectoryOrCreate' } },
}

export const container = (name: string, script: string, fields = {}) => ({
  name,
  image: 'localhost/app:2',
  command: ['sh', '-c', script],
  ...fields,
})

/** `pod` and `spec` add to the Pod's and the workload's spec, and any other field to the container. */
function template(name: string, script: string, { pod = {}, spec: _, ...fields }) {
  const volumes = Object.keys(VOLUMES).filter((volume) => script.includes(`/${volume}/`))
  const volumeMounts = [
    ...volumes.map((name) => ({ name, mountPath: `/${name}` })),
    ...(fields.volumeMounts ?? []),
  ]
  return {
    metadata: { labels: { app: name } },
    spec: {
      containers: [container('main', script, { ...fields, volumeMounts })],
      automountServiceAccountToken: false,
      // Setting up a network takes seconds under emulation, so only a Pod that is probed has its own.
      hostNetwork: !JSON.stringify(fields).includes('httpGet'),
      ...pod,
      volumes: [...volumes.map((name) => ({ name, ...VOLUMES[name] })), ...(pod.volumes ?? [])],
    },
  }
}

export const workload =
  (kind: string, name: string) =>
  (script = SERVE, options = {}) => ({
    ...deployment(name, { template: template(name, script, options), ...options.spec }),
    kind,
  })

export const web = workload('Deployment', 'web')
export const agent = workload('DaemonSet', 'agent')
export const db = workload('StatefulSet', 'db')

export const dbWithData = (script: string, options = {}) =>
  db(script, {
    ...options,
    volumeMounts: [{ name: 'data', mountPath: '/data' }],
    spec: { volumeClaimTemplates: [claim('data')], ...options.spec },
  })

/** A `web` that exits unless the Service `db` answers as it starts. */
export const clientOfDb = () =>
  web(`wget -q -T 3 -O /dev/null http://$DB_SERVICE_HOST/hostname || exit 1; ${SERVE}`, PROBED)

export const migration = (script: string, { pod = {}, spec = {}, ...fields } = {}) => ({
  ...job('migrate'),
  spec: {
    backoffLimit: 1,
    template: template('migrate', script, { ...fields, pod: { restartPolicy: 'Never', ...pod } }),
    ...spec,
  },
})

export const barePod = (script: string, options = {}) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name: 'web' },
  spec: template('web', script, options).spec,
})

export const serviceOf = (name: string, targetPort: number | string = PORT) =>
  service(name, { ports: [{ port: 80, targetPort }] })

/** A Pod's fields for a sidecar that runs this script. It ignores SIGTERM, so it ends with the code 137. */
export const withSidecar = (script = 'exec sleep 365d') => ({
  initContainers: [container('proxy', script, { restartPolicy: 'Always' })],
  terminationGracePeriodSeconds: 3,
})
