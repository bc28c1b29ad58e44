import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { APPLICATIONS } from '../../../src/argocd/application.ts'
import { unlessAbsent } from '../../../src/kube/api-error.ts'
import { listAll } from '../../../src/kube/pages.ts'
import { parseManifests } from '../../../src/manifests/parse.ts'
import { idOf, keyOf } from '../../../src/objects/object.ts'

const REFRESH = 'argocd.argoproj.io/refresh'

/**
 * A STAND-IN for Argo CD 3.3.0's application controller, on the real API server. It applies with real kubectl, as
 * Argo CD does. The scenarios that it has to pass are those that the opt-in suite runs against the real one.
 */
export async function startStandInController(scene) {
  const kube = await scene.client()
  const attempted = new Map()
  const cache = new Map()
  let isRunning = true

  const desired = async ({ spec }) => {
    const discovery = await kube.discover()
    const files = (spec.sources ?? [spec.source]).flatMap(({ repoURL }) => {
      const folder = fileURLToPath(repoURL)
      return readdirSync(folder)
        .filter((name) => name.endsWith('.yaml'))
        .map((name) => readFileSync(join(folder, name), 'utf8'))
    })
    const objects = files
      .flatMap((text) => parseManifests(text, '').manifests)
      .map(({ manifest }) => {
        const resource = discovery.find(manifest)
        const namespace = resource.namespaced ? spec.destination.namespace : undefined
        return { resource, manifest: { ...manifest, metadata: { ...manifest.metadata, namespace } } }
      })
    return { objects, revision: files.join() }
  }

  const compare = async (application) => {
    const { objects, revision } = await desired(application)
    const lives = await Promise.all(
      objects.map(({ resource, manifest }) => kube.get(resource, manifest.metadata)),
    )
    for (const [index, { manifest }] of objects.entries()) cache.set(keyOf(idOf(manifest)), lives[index])
    const isSynced = objects.every(({ manifest }, index) => contains(lives[index], manifest))
    const { source, sources, destination } = application.spec
    const status = {
      resources: objects.map(({ manifest }) => idOf(manifest)),
      sync: { status: isSynced ? 'Synced' : 'OutOfSync', comparedTo: { source, sources, destination } },
      health: { status: lives.every(Boolean) ? 'Healthy' : 'Missing' },
    }
    // Auto-sync tries a revision once, whatever the options have become since.
    const { automated, syncOptions } = application.spec.syncPolicy ?? {}
    const isDue = automated && !isSynced && attempted.get(application.metadata.uid) !== revision
    if (isDue) attempted.set(application.metadata.uid, revision)
    const operation = isDue ? { sync: { syncOptions }, initiatedBy: { automated: true } } : undefined
    // A refresh that is asked for during a comparison stays, and gets one of its own.
    const metadata = application.metadata.annotations?.[REFRESH] && { annotations: { [REFRESH]: null } }
    await kube.patch(APPLICATIONS, application.metadata, { metadata, status, operation })
  }

  const sync = async (application) => {
    const { operation, metadata } = application
    const report = (state, rest = {}) =>
      kube.patch(APPLICATIONS, metadata, { status: { operationState: { operation, ...state } }, ...rest })
    await report({ phase: 'Running', startedAt: new Date().toISOString() })
    const apply = (manifest, flags) =>
      scene.cluster.kubectl(['apply', '-f', '-', ...flags.split(' ')], JSON.stringify(manifest))
    let stage = ''
    let outcome = { phase: 'Succeeded', message: 'successfully synced' }
    try {
      for (const { manifest } of (await desired(application)).objects) {
        // Only the operation's options count, not the spec's.
        if (!operation.sync.syncOptions?.includes('ServerSideApply=true')) {
          await apply(manifest, '--field-manager=argocd-controller')
          continue
        }
        // The migration of 3.1.0 to 3.3.1 is a real client-side apply, and goes by a cache that may be behind.
        const entries = cache.get(keyOf(idOf(manifest)))?.metadata.managedFields ?? []
        stage = 'Failed to perform client-side apply migration: '
        if (entries.some(({ manager }) => manager === 'kubectl-client-side-apply'))
          await apply(manifest, '--field-manager=kubectl-client-side-apply')
        stage = ''
        await apply(manifest, '--server-side --force-conflicts --field-manager=argocd-controller')
      }
    } catch (error) {
      outcome = {
        phase: 'Failed',
        message: `one or more objects failed to apply, reason: ${stage}${error.stderr.slice(-500)}`,
      }
    }
    // An automated operation goes on retrying with its first options, unless the policy says otherwise.
    const retries = operation.initiatedBy?.automated && application.spec.syncPolicy.retry?.limit !== 0
    if (outcome.phase === 'Failed' && retries)
      return report({ phase: 'Running', message: `${outcome.message}. Retrying attempt #1` })
    // Self-heal can follow another's sync at once, and wipe its result before anybody has seen it. Here it always does.
    const { automated, syncOptions } = application.spec.syncPolicy ?? {}
    if (automated?.selfHeal && outcome.phase === 'Succeeded' && !operation.initiatedBy?.automated) {
      const successor = {
        info: null,
        sync: { syncOptions },
        initiatedBy: { username: null, automated: true },
      }
      return kube.patch(APPLICATIONS, metadata, { operation: successor, status: { operationState: null } })
    }
    await report(outcome, { operation: null })
    const latest = await kube.get(APPLICATIONS, metadata)
    if (latest) await compare(latest)
  }

  const reconcile = async (application) => {
    if (!(application.spec.source ?? application.spec.sources)) return
    const state = application.status?.operationState
    if (state?.phase === 'Terminating') {
      const operationState = { phase: 'Failed', message: 'Operation terminated' }
      await kube.patch(APPLICATIONS, application.metadata, { operation: null, status: { operationState } })
    } else if (application.operation && !state?.message?.includes('Retrying')) await sync(application)
    else if (application.operation) return
    else if (!application.status || application.metadata.annotations?.[REFRESH]) await compare(application)
  }

  const loop = (async () => {
    for (; isRunning; await sleep(200)) {
      for (const application of await listAll(kube, APPLICATIONS, {}))
        await unlessAbsent(reconcile(application))
    }
  })()
  return async () => {
    isRunning = false
    await loop
  }
}

function contains(live, wanted) {
  if (typeof wanted !== 'object' || wanted === null) return (wanted ?? live) === live
  return Object.entries(wanted).every(([key, value]) => key === 'status' || contains(live?.[key], value))
}
