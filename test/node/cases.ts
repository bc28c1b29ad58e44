// Deploys for the real node. Plain Helm installs `before`, and `shipstep apply` deploys `after`.
//
//   says, omits    Patterns that the report has to match, and must not match.
//   flags          For `apply`.
//   release        More settings of the helmfile's release.
//   prepare        Runs before the deploy.
//   disturb        Runs ten seconds into the quiet period.
//   next           A command that runs after the deploy, and has to succeed.
//
// After a rollback, all Pods have to be ready and run the old image.
import { claim, configMap, cronJob, hook, service } from '../support/objects.ts'
import {
  afterFailures,
  agent,
  barePod,
  clientOfDb,
  container,
  db,
  dbWithData,
  httpProbe,
  migration,
  PORT,
  PROBED,
  SERVE,
  SERVE_STUBBORNLY,
  serviceOf,
  web,
  withSidecar,
  workload,
} from './workloads.ts'

/** What containers, probes and hooks print. No manifest has it as one word, and no report may. */
export const PASSWORD = 'swordfish42'
const LEAK = 'echo swordfish$((6*7))'

const OLD = { ...PROBED, image: 'localhost/app:1' }
const ABSENT = { image: 'localhost:5000/absent:1' }
const DECLARED = { ...OLD, ports: [{ name: 'http', containerPort: PORT }] }
const ROLL_BACK = ['--rollback-on-failure']
const DB = serviceOf('db')
const WEB = serviceOf('web')
const SERVE_AND_LINGER = `httpd -f -h /etc -p ${PORT} & trap "kill $!; sleep 8; exit" TERM; wait`
const MIGRATION_FAILS = `${LEAK}; exit 2`

const brokenLiveness = (settings = {}) => ({ ...PROBED, livenessProbe: httpProbe('/missing', settings) })
const crashesAfter = (seconds: number) => `httpd -h /etc -p ${PORT}; sleep ${seconds}; exit 1`
const pausing = (lifecycleHook: string, seconds: number) => ({
  lifecycle: { [lifecycleHook]: { sleep: { seconds } } },
  pod: { terminationGracePeriodSeconds: seconds + 20 },
})
const retriedMigration = migration(afterFailures(2, 'true', '/shared'), { spec: { backoffLimit: 4 } })
const flapping = web('sleep 15; exit 1')
const onClaim = (fields) => ({
  ...fields,
  volumeMounts: [{ name: 'data', mountPath: '/data' }],
  pod: {
    terminationGracePeriodSeconds: 40,
    volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }],
  },
  spec: { strategy: { type: 'Recreate' } },
})
const ON_HOST_PORT = { ports: [{ containerPort: PORT, hostPort: 18080 }] }
const [blue, green] = [workload('Deployment', 'blue'), workload('Deployment', 'green')]
const leadingTo = (app: string) => service('web', { ...WEB.spec, selector: { app } })
const failingReport = migration('exit 1', { spec: { backoffLimit: 6 }, pod: { restartPolicy: 'OnFailure' } })
failingReport.spec.template.metadata.labels.app = 'web'
const REPORTS = cronJob('report', failingReport, { schedule: '* * * * *', concurrencyPolicy: 'Forbid' })
const readingItsMode = web(SERVE, {
  readinessProbe: {
    exec: { command: ['grep', '-q', 'good', '/settings/mode'] },
    periodSeconds: 3,
    timeoutSeconds: 10,
    failureThreshold: 1,
  },
  volumeMounts: [{ name: 'settings', mountPath: '/settings' }],
  pod: { volumes: [{ name: 'settings', configMap: { name: 'settings' } }] },
})
const onlyPod = async (scene) => (await scene.get('pods')).items[0].metadata.name
const worker = workload('Deployment', 'worker')
const ONE_POD = {
  apiVersion: 'v1',
  kind: 'ResourceQuota',
  metadata: { name: 'pods' },
  spec: { hard: { pods: '1' } },
}
const WITHOUT_SURGE = { strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } } }
const restartingOnNewMode = web(
  `httpd -h /etc -p ${PORT}; trap exit TERM; mode=$(cat /settings/mode); while grep -q $mode /settings/mode; do sleep 3; done`,
  {
    ...PROBED,
    volumeMounts: [{ name: 'settings', mountPath: '/settings' }],
    pod: { volumes: [{ name: 'settings', configMap: { name: 'settings' } }] },
    spec: { replicas: 3 },
  },
)
const livingOnDb = web(SERVE, {
  ...OLD,
  livenessProbe: {
    exec: { command: ['sh', '-c', 'wget -q -T 3 -O /dev/null http://$DB_SERVICE_HOST/hostname'] },
    initialDelaySeconds: 15,
    periodSeconds: 20,
    timeoutSeconds: 10,
  },
})
const member = (replicas: number) =>
  dbWithData(`case $(hostname) in *-0) ${SERVE};; *) ${crashesAfter(15)};; esac`, {
    ...OLD,
    spec: { replicas },
  })
const ofShop = (object) => {
  object.spec.template.metadata.labels['part-of'] = 'shop'
  return object
}
const SHOP = [
  ofShop(web(SERVE, DECLARED)),
  ofShop(worker('trap exit TERM; sleep 365d & wait', { pod: { hostNetwork: false } })),
]

/** The verification has to pass these. */
const GOOD = {
  // The application exits until a plain Job has migrated its schema.
  'waits-for-migration': {
    before: [web(SERVE, OLD), WEB],
    after: [
      migration('sleep 90; touch /shared/migrated'),
      web(`test -e /shared/migrated || exit 1; ${SERVE}`, PROBED),
      WEB,
    ],
  },
  // A Job of the release generates the Secret. The test writes it in the Job's stead.
  'secret-from-job': {
    after: [
      migration('sleep 90'),
      web(SERVE, { ...PROBED, envFrom: [{ secretRef: { name: 'generated' } }] }),
    ],
    flags: ['--accept=broken-reference'],
    prepare(scene) {
      scene
        .kubectl('wait job/migrate --for=create --timeout=3m')
        .then(() => scene.kubectl('wait job/migrate --for=condition=Complete --timeout=4m'))
        .then(() => scene.kubectl('create secret generic generated --from-literal=KEY=generated-key'))
    },
  },
  // Each of three replicas exits once, with 0, to load its new file.
  'restarts-on-config': {
    before: [configMap('settings', { mode: 'red' }), restartingOnNewMode, WEB],
    after: [configMap('settings', { mode: 'blue' }), restartingOnNewMode, WEB],
  },
  // The old Pod counts against the quota while it drains.
  'quota-while-draining': {
    before: [ONE_POD, web(SERVE, { ...OLD, ...pausing('preStop', 100), spec: WITHOUT_SURGE }), WEB],
    after: [ONE_POD, web(SERVE, { ...PROBED, spec: WITHOUT_SURGE }), WEB],
  },
  // The Job succeeds by its policy, although one index fails for good.
  'job-success-policy': {
    after: [
      migration('case $JOB_COMPLETION_INDEX in 0) sleep 120;; 1) exit 1;; *) sleep 999;; esac', {
        pod: { terminationGracePeriodSeconds: 3 },
        spec: {
          completionMode: 'Indexed',
          completions: 3,
          parallelism: 3,
          backoffLimit: 10,
          backoffLimitPerIndex: 2,
          successPolicy: { rules: [{ succeededIndexes: '0' }] },
        },
      }),
    ],
  },
  // A long postStart hook keeps a Pod from having an address, as a large image does.
  'slow-to-create': {
    before: [dbWithData(SERVE, OLD), DB],
    after: [dbWithData(SERVE, { ...PROBED, ...pausing('postStart', 280) }), DB],
  },
  'waits-for-slow-db': { after: [DB, db(`sleep 200; ${SERVE}`, PROBED), clientOfDb()] },
  'waits-for-db': { after: [DB, db(`sleep 100; ${SERVE}`, PROBED), clientOfDb()] },
  'waits-for-db-never-restarted': {
    before: [DB, db(SERVE_AND_LINGER, OLD), web(SERVE, OLD)],
    after: [DB, db(`sleep 70; ${SERVE}`, PROBED), clientOfDb()],
  },
  'waits-for-db-once-restarted': {
    before: [DB, db(afterFailures(1, SERVE_AND_LINGER), OLD), web(SERVE, OLD)],
    after: [DB, db(`sleep 70; ${SERVE}`, PROBED), clientOfDb()],
  },
  'slow-to-create-never-restarted': {
    before: [db(SERVE_STUBBORNLY, OLD), DB],
    after: [db(SERVE, { ...PROBED, ...pausing('postStart', 90) }), DB],
  },
  'slow-to-create-once-restarted': {
    before: [db(afterFailures(1, SERVE_STUBBORNLY), OLD), DB],
    after: [db(SERVE, { ...PROBED, ...pausing('postStart', 90) }), DB],
    flags: ROLL_BACK,
  },
  'slow-start': {
    after: [
      web(`sleep 100; ${SERVE}`, {
        ...PROBED,
        startupProbe: httpProbe('/hostname', { failureThreshold: 30 }),
      }),
    ],
  },
  'slow-init': {
    after: [web(SERVE, { ...PROBED, pod: { initContainers: [container('init', 'sleep 80')] } })],
  },
  'long-stop': { before: [web(SERVE, { ...OLD, ...pausing('preStop', 100) })], after: [web(SERVE, PROBED)] },
  'long-stop-set': {
    before: [dbWithData(SERVE, { ...OLD, ...pausing('preStop', 100) }), DB],
    after: [dbWithData(SERVE, PROBED), DB],
  },
  'old-damage': {
    before: [flapping, configMap('settings', { colour: 'red' })],
    after: [flapping, configMap('settings', { colour: 'blue' })],
    flags: ROLL_BACK,
    prepare: (scene) =>
      scene.kubectl(
        'wait pod --all --timeout=5m --for=jsonpath={.status.containerStatuses[0].restartCount}=2',
      ),
    says: [/unhealthy before this run/],
  },
  'job-retries-in-place': {
    after: [
      migration(afterFailures(4, 'true'), { spec: { backoffLimit: 6 }, pod: { restartPolicy: 'OnFailure' } }),
    ],
  },
  'job-retries': { after: [retriedMigration] },
  'job-ok': { after: [migration('sleep 5')] },
  'job-sidecar-ok': { after: [migration('sleep 5', { pod: withSidecar() })] },
  'hook-ok': { after: [hook(migration('sleep 15'), 'pre-upgrade', 'hook-succeeded')] },
  'hook-retries': { after: [hook(retriedMigration, 'pre-upgrade')] },
  healthy: { before: [web(SERVE, OLD), WEB], after: [web(SERVE, PROBED), WEB] },
  sidecar: { after: [web(SERVE, { pod: withSidecar() })] },
  'set-ok': { before: [dbWithData(SERVE, OLD), DB], after: [dbWithData(SERVE, PROBED), DB] },
  'daemon-ok': { before: [agent(SERVE, OLD)], after: [agent(SERVE, PROBED)] },
  'one-restart': { after: [web(afterFailures(1, SERVE), PROBED)] },
  'scale-up': {
    before: [web(SERVE, { ...OLD, spec: { replicas: 1 } })],
    after: [web(SERVE, { ...OLD, spec: { replicas: 2 } })],
  },
  'scale-to-zero': {
    before: [web(SERVE, { ...OLD, spec: { replicas: 1 } }), WEB],
    after: [web(SERVE, { ...OLD, spec: { replicas: 0 } }), WEB],
  },
  'metrics-port-from-config': {
    before: [web(SERVE, DECLARED), WEB],
    after: [
      configMap('settings', { METRICS_PORT: '9102' }),
      web(`httpd -h /etc -p $METRICS_PORT; ${SERVE}`, {
        ...DECLARED,
        envFrom: [{ configMapRef: { name: 'settings' } }],
      }),
      service('web', {
        ports: [
          { name: 'http', port: 80, targetPort: PORT },
          { name: 'metrics', port: 9102 },
        ],
      }),
    ],
  },
  'recreate-on-claim': {
    before: [claim('data'), web(SERVE_STUBBORNLY, onClaim(OLD)), WEB],
    after: [claim('data'), web(`sleep 40; ${SERVE}`, onClaim(PROBED)), WEB],
  },
  'blue-green': {
    before: [blue(SERVE, OLD), leadingTo('blue')],
    after: [
      blue(SERVE, { ...OLD, spec: { replicas: 0 } }),
      green(`sleep 75; ${SERVE}`, PROBED),
      leadingTo('green'),
    ],
  },
  'cron-shares-labels': {
    before: [web(SERVE, DECLARED), WEB, REPORTS],
    after: [web(SERVE, { ...DECLARED, image: 'localhost/app:2' }), WEB, REPORTS],
    prepare: (scene) => scene.kubectl('create job by-hand --from=cronjob/report'),
  },
  // With a cold cache, the first start is too slow for the probe.
  'liveness-kills-once': {
    after: [
      web(`test -e /scratch/warm || { touch /scratch/warm; trap exit TERM; sleep 365d & wait; }; ${SERVE}`, {
        ...PROBED,
        livenessProbe: httpProbe('/hostname', { initialDelaySeconds: 30 }),
      }),
      WEB,
    ],
  },
  'deleted-in-settle': {
    before: [web(SERVE, OLD), WEB],
    after: [web(SERVE, PROBED), WEB],
    disturb: (scene) => scene.kubectl('delete pod --all'),
  },
  'evicted-in-settle': {
    before: [dbWithData(SERVE, OLD), DB],
    after: [dbWithData(SERVE, PROBED), DB],
    async disturb(scene) {
      const name = await onlyPod(scene)
      const path = `/api/v1/namespaces/${scene.namespace}/pods/${name}/eviction`
      const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name } }
      await (await scene.admin()).request({ method: 'POST', path, body })
    },
  },
}

/** These have to fail, for the reason given. */
const BAD = {
  // A mistyped label takes the agent off every node, and 0 of 0 Pods are ready.
  'daemon-matches-no-node': {
    before: [agent(SERVE, OLD)],
    after: [agent(SERVE, { ...PROBED, pod: { nodeSelector: { 'kubernetes.io/os': 'Linux' } } })],
    flags: ['--verify-timeout=2m'],
    says: [/DaemonSet \S+agent/],
  },
  // The Service moves to another port, and the liveness probe of its unchanged client begins to fail.
  'dependency-moves': {
    before: [DB, db(SERVE, OLD), livingOnDb],
    after: [service('db', { ports: [{ port: 81, targetPort: PORT }] }), db(SERVE, OLD), livingOnDb],
    flags: ['--verify-timeout=3m'],
    says: [/liveness probe/i],
  },
  // It is ready for 25 s of every 45, and never restarts.
  'readiness-flaps': {
    after: [
      web(
        `trap exit TERM; while :; do httpd -f -h /etc -p ${PORT} & sleep 25; kill $!; sleep 20; done`,
        PROBED,
      ),
      WEB,
    ],
    flags: ['--verify-timeout=2m'],
    says: [/readiness probe/i],
  },
  // A wider selector sends half of the requests to a worker that listens on nothing.
  'selector-takes-in-worker': {
    before: [...SHOP, WEB],
    after: [...SHOP, service('web', { ...WEB.spec, selector: { 'part-of': 'shop' } })],
    flags: ['--verify-timeout=2m'],
    says: [/Service \S+web/],
  },
  // Only the count changes, and the new member cannot join.
  'second-member-crashes': {
    before: [member(1), DB],
    after: [member(2), DB],
    flags: ['--verify-timeout=3m'],
    says: [/Pod db-1: container main/],
  },
  readiness: {
    after: [web(SERVE, { readinessProbe: httpProbe('/missing') })],
    says: [/readiness probe.*404/i],
  },
  unschedulable: {
    after: [web(SERVE, { resources: { requests: { cpu: '64' } } })],
    flags: ['--verify-timeout=3m'],
    says: [/Insufficient cpu/],
  },
  'ready-then-unready': {
    after: [
      web(`httpd -f -h /etc -p ${PORT} & sleep 12; kill $!; trap exit TERM; sleep 365d & wait`, {
        readinessProbe: httpProbe('/hostname'),
      }),
      WEB,
    ],
    flags: ['--verify-timeout=2m'],
    says: [/readiness probe/],
  },
  'config-hot-reload': {
    before: [configMap('settings', { mode: 'good' }), readingItsMode],
    after: [configMap('settings', { mode: 'broken' }), readingItsMode],
    flags: ['--verify-timeout=3m'],
    says: [/readiness probe/],
  },
  'host-port-deadlock': {
    before: [web(SERVE, { ...OLD, ...ON_HOST_PORT })],
    after: [web(SERVE, { ...PROBED, ...ON_HOST_PORT })],
    flags: ['--verify-timeout=1m'],
    says: [/free ports/],
  },
  'app-moves-port': {
    before: [web(SERVE, DECLARED), WEB],
    after: [
      web(SERVE.replace(`${PORT}`, '3000'), {
        ports: [{ name: 'http', containerPort: 3000 }],
        readinessProbe: { httpGet: { port: 'http', path: '/hostname' }, timeoutSeconds: 10 },
      }),
      WEB,
    ],
    says: [/Service \S+web/, /8080/],
  },
  'readiness-exec': {
    after: [
      web(SERVE, {
        readinessProbe: { exec: { command: ['sh', '-c', `${LEAK}; false`] }, timeoutSeconds: 10 },
      }),
    ],
    flags: ['--verify-timeout=1m'],
    says: [/readiness probe/i],
  },
  liveness: { after: [web(SERVE, brokenLiveness())], says: [/liveness probe.*404/i] },
  'liveness-delayed': {
    after: [web(SERVE, brokenLiveness({ initialDelaySeconds: 15 }))],
    says: [/liveness probe.*404/i],
  },
  'liveness-no-trap': { after: [web(SERVE_STUBBORNLY, brokenLiveness())], says: [/liveness probe.*404/i] },
  'startup-probe': {
    after: [web(SERVE, { startupProbe: httpProbe('/missing', { periodSeconds: 3 }) })],
    says: [/startup probe.*404/i],
  },
  'post-start': {
    after: [
      web(SERVE, {
        lifecycle: { postStart: { exec: { command: ['sh', '-c', `sleep 1; ${LEAK}; false`] } } },
      }),
    ],
    says: [/PostStartHook/],
  },
  crash: {
    after: [web(`${LEAK}; exit 1`, { terminationMessagePolicy: 'FallbackToLogsOnError' })],
    says: [/container main .*exit code 1/, / logs web-/],
  },
  'crash-back': { before: [web(SERVE, OLD)], after: [web('exit 1', PROBED)], flags: ROLL_BACK },
  'crash-helm-waits': {
    before: [web(SERVE, OLD)],
    after: [web('exit 1', PROBED)],
    release: { wait: true, timeout: 90 },
    flags: ROLL_BACK,
    says: [/exit code 1/],
  },
  'crash-after-20s': { after: [web(crashesAfter(20), PROBED)], says: [/exit code 1/] },
  'crash-after-45s': {
    after: [web(crashesAfter(45), PROBED)],
    flags: ['--settle=1m'],
    says: [/exit code 1/],
  },
  'three-restarts': { after: [web(afterFailures(3, SERVE), PROBED)], says: [/exit code 1/] },
  'bare-pod-restarts': { after: [barePod('sleep 10; exit 1')], says: [/exit code 1/] },
  'exits-zero': { after: [web('true')], says: [/exit code 0/] },
  'no-such-command': { after: [web('', { command: ['/app/server'] })], says: [/\/app\/server.* not found/] },
  oom: {
    after: [web('sleep 2; tail /dev/zero', { resources: { limits: { memory: '32Mi' } } })],
    says: [/exit code 137/],
  },
  'missing-image': { after: [web(SERVE, ABSENT)], says: [/absent:1/] },
  'missing-key': {
    after: [
      configMap('settings', { colour: 'red' }),
      web(SERVE, {
        env: [{ name: 'URL', valueFrom: { configMapKeyRef: { name: 'settings', key: 'url' } } }],
      }),
    ],
    flags: ['--accept=broken-reference'],
    says: [/couldn't find key url/],
  },
  'runs-as-root': {
    after: [web(SERVE, { securityContext: { runAsNonRoot: true } })],
    says: [/runAsNonRoot/],
  },
  'failed-mount': {
    after: [
      web(SERVE, {
        volumeMounts: [{ name: 'tls', mountPath: '/tls' }],
        pod: { volumes: [{ name: 'tls', secret: { secretName: 'web-tls' } }] },
      }),
    ],
    flags: ['--accept=broken-reference'],
    says: [/secret "web-tls" not found/],
    omits: [/--verify-timeout/],
  },
  'failing-init': {
    after: [web(SERVE, { pod: { initContainers: [container('init', 'exit 3')] } })],
    says: [/container init .*exit code 3/],
  },
  'sidecar-crash': {
    after: [web(SERVE, { pod: withSidecar('sleep 5; exit 1') })],
    says: [/container proxy .*exit code 1/],
  },
  'evicted-for-ever': {
    after: [
      web(`dd if=/dev/zero of=/tmp/big bs=1M count=5; ${SERVE}`, {
        resources: { limits: { 'ephemeral-storage': '1Mi' } },
      }),
    ],
    flags: ['--verify-timeout=4m'],
    says: [/evicted/, /ephemeral local storage/],
    omits: [/--verify-timeout/],
  },
  'kubelet-refuses': {
    after: [
      web(SERVE, {
        ...PROBED,
        pod: { securityContext: { sysctls: [{ name: 'net.core.somaxconn', value: '99' }] } },
      }),
    ],
    flags: ['--verify-timeout=15s'],
    says: [/SysctlForbidden/],
    omits: [/--verify-timeout/],
  },
  'wrong-port-number': {
    before: [web(SERVE, DECLARED), WEB],
    after: [web(SERVE, DECLARED), serviceOf('web', 9090)],
    says: [/Service \S+web/, /9090/],
  },
  'wrong-port-name': {
    before: [web(SERVE, DECLARED), serviceOf('web', 'http')],
    after: [web(SERVE, DECLARED), serviceOf('web', 'htpp')],
    flags: ['--accept=broken-reference'],
    says: [/Service \S+web/],
  },
  'set-crash-back': {
    before: [dbWithData(SERVE, OLD), DB],
    after: [dbWithData('exit 1', PROBED), DB],
    flags: ROLL_BACK,
  },
  'set-crash-no-probe-back': {
    before: [dbWithData(SERVE, { ...OLD, spec: { replicas: 2 } })],
    after: [dbWithData('sleep 8; exit 1', { spec: { replicas: 2 } })],
    flags: ROLL_BACK,
  },
  'set-image-then-rollback': {
    before: [dbWithData(SERVE, OLD)],
    after: [dbWithData(SERVE, ABSENT)],
    next: ['rollback'],
  },
  'set-helm-waits-back': {
    before: [dbWithData(SERVE, OLD)],
    after: [dbWithData('exit 1', PROBED)],
    release: { wait: true, timeout: 120 },
    flags: ROLL_BACK,
  },
  'daemon-crash-back': { before: [agent(SERVE, OLD)], after: [agent('exit 1', PROBED)], flags: ROLL_BACK },
  'hook-missing-image': {
    after: [hook(migration('true', ABSENT), 'pre-upgrade')],
    release: { timeout: 90 },
    says: [/absent:1/],
  },
  'hook-fails': {
    after: [hook(migration(MIGRATION_FAILS), 'pre-upgrade')],
    flags: ROLL_BACK,
    says: [/exit code 2/, / logs migrate-/],
  },
  'hook-fails-deleted': {
    after: [hook(migration(MIGRATION_FAILS), 'pre-upgrade', 'hook-failed,hook-succeeded')],
    says: [/exit code 2/],
  },
  'job-fails': { after: [migration(MIGRATION_FAILS)], says: [/exit code 2/, / logs migrate-/] },
  'job-fails-in-place': {
    after: [migration(MIGRATION_FAILS, { spec: { backoffLimit: 2 }, pod: { restartPolicy: 'OnFailure' } })],
    says: [/exit code 2/],
  },
  'job-sidecar-fails': {
    after: [migration(MIGRATION_FAILS, { spec: { backoffLimit: 0 }, pod: withSidecar() })],
    says: [/container main .*exit code 2/],
    omits: [/proxy/],
  },
  'job-fails-ttl-zero': {
    after: [migration(MIGRATION_FAILS, { spec: { backoffLimit: 0, ttlSecondsAfterFinished: 0 } })],
    says: [/BackoffLimitExceeded/],
  },
  'job-deadline': {
    after: [migration('sleep 999', { spec: { activeDeadlineSeconds: 30 } })],
    says: [/DeadlineExceeded/],
  },
}

export const CASES = [
  ...Object.entries(GOOD).map(([name, it]) => ({ name, isGood: true, ...it })),
  ...Object.entries(BAD).map(([name, it]) => ({ name, isGood: false, ...it })),
]
