import { setTimeout as sleep } from 'node:timers/promises'
import { isDeepStrictEqual } from 'node:util'
import { APPLICATIONS } from '../../../src/clients/argocd/application.ts'
import { unlessAbsent } from '../../../src/clients/kube/api-error.ts'
import { listAll } from '../../../src/clients/kube/pages.ts'
import { withStoredData } from '../../../src/objects/compare.ts'
import { idOf, keyOf } from '../../../src/objects/object.ts'
import { standInRepoServer } from './stand-in-repo-server.ts'

const TRACKING = 'argocd.argoproj.io/tracking-id'
const REFRESH = 'argocd.argoproj.io/refresh'

const annotationOf = (object, key: string) => object?.metadata.annotations?.[key] ?? ''
const optionsOf = (object) => annotationOf(object, 'argocd.argoproj.io/sync-options').split(',')
const hookOf = (object) =>
  annotationOf(object, 'argocd.argoproj.io/hook') || annotationOf(object, 'helm.sh/hook')

/**
 * A STAND-IN for Argo CD's application controller, on the real API server. It applies with real kubectl, as Argo CD
 * does, and has the faulty migration of 3.3.0. The scenarios that it has to pass are those that the opt-in suite runs
 * against the real one.
 */
export async function startStandInController(scene) {
  const kube = await scene.client()
  const render = standInRepoServer(scene)
  const [attempted, applied, compared, cache, atWork] = [1, 2, 3, 4, 5].map(() => new Map())
  let isRunning = true

  /** Those that it lists, and that are still marked as its own. */
  const trackedBy = async ({ metadata, status }, discovery) => {
    const read = async (id) => {
      const [resource] = discovery.versionsOf(id)
      const live = resource && (await kube.get(resource, id))
      const isItsOwn = annotationOf(live, TRACKING).split(':')[0] === metadata.name
      return isItsOwn && !live.metadata.deletionTimestamp && !live.metadata.ownerReferences
        ? [{ resource, live }]
        : []
    }
    return (await Promise.all((status?.resources ?? []).map(read))).flat()
  }

  const desired = async (application) => {
    const { metadata, spec } = application
    const [discovery, { manifests, ...rest }] = await Promise.all([kube.discover(), render(application)])
    const all = manifests.map((written) => {
      const resource = discovery.find(written)
      const manifest = structuredClone(written)
      manifest.metadata.namespace = resource.namespaced
        ? (written.metadata.namespace ?? spec.destination.namespace)
        : undefined
      const { group, kind, namespace, name } = idOf(manifest)
      const tracking = `${metadata.name}:${group}/${kind}:${namespace || spec.destination.namespace}/${name}`
      if (kind !== 'CustomResourceDefinition')
        manifest.metadata.annotations = { ...written.metadata.annotations, [TRACKING]: tracking }
      return { resource, manifest }
    })
    const objects = all.filter(({ manifest }) => !hookOf(manifest))
    const hooks = all.filter(({ manifest }) => /^(pre|post)-?(install|upgrade|sync)/i.test(hookOf(manifest)))
    const keys = objects.map(({ manifest }) => keyOf(idOf(manifest)))
    const leftovers = (await trackedBy(application, discovery)).filter(
      ({ live }) => !keys.includes(keyOf(idOf(live))),
    )
    return { objects, hooks, leftovers, ...rest }
  }

  /** Auto-sync tries a revision once, whatever the options have become since. */
  const autoSyncOperation = ({ metadata: { uid }, spec }, outOfSync, revisionKey) => {
    const { automated, syncOptions } = spec.syncPolicy ?? {}
    if (!automated || attempted.get(uid) === revisionKey) return undefined
    if (!outOfSync.some((it) => automated.prune || !it.requiresPruning)) return undefined
    attempted.set(uid, revisionKey)
    return { sync: { syncOptions, prune: automated.prune }, initiatedBy: { automated: true } }
  }

  const compare = async (application) => {
    const { objects, leftovers, revisions, key } = await desired(application)
    const { uid } = application.metadata
    const lives = await Promise.all(
      objects.map(({ resource, manifest }) => kube.get(resource, manifest.metadata)),
    )
    for (const [index, { manifest }] of objects.entries()) cache.set(keyOf(idOf(manifest)), lives[index])
    const isAsApplied = (manifest, index) => {
      const relevant = (it) => ignoring(application, it, lives[index])
      return (
        isDeepStrictEqual(relevant(applied.get(keyOf(idOf(manifest))) ?? manifest), relevant(manifest)) &&
        contains(lives[index], withStoredData(relevant(manifest)))
      )
    }
    const resources = [
      ...objects.map(({ manifest }, index) => ({
        ...idOf(manifest),
        status: isAsApplied(manifest, index) ? 'Synced' : 'OutOfSync',
      })),
      ...leftovers.map(({ live }) => ({
        ...idOf(live),
        requiresPruning: true,
        ...(!annotationOf(live, 'argocd.argoproj.io/compare-options') && { status: 'OutOfSync' }),
      })),
    ]
    const open = resources.filter(({ status }) => status === 'OutOfSync')
    const { source, sources, destination } = application.spec
    const status = {
      resources,
      sync: {
        status: open.length === 0 ? 'Synced' : 'OutOfSync',
        ...(sources ? { revisions } : { revision: revisions[0] }),
        comparedTo: { source, sources, destination },
      },
      health: { status: lives.every(Boolean) ? 'Healthy' : 'Missing' },
    }
    const operation = autoSyncOperation(application, open, key)
    // A refresh that is asked for during a comparison stays, and gets one of its own.
    const metadata = application.metadata.annotations?.[REFRESH] && { annotations: { [REFRESH]: null } }
    // A merge patch would leave what the last spec had.
    if (compared.has(uid) && compared.get(uid) !== JSON.stringify(application.spec))
      await kube.patch(APPLICATIONS, application.metadata, { status: { sync: { comparedTo: null } } })
    await kube.patch(APPLICATIONS, application.metadata, { metadata, status, operation })
    compared.set(uid, JSON.stringify(application.spec))
  }

  const deleteEach = async (objects) => {
    for (const { resource, live, manifest = live } of objects) await kube.delete(resource, manifest.metadata)
  }

  const sync = async (application) => {
    const { operation, metadata } = application
    const report = (state, rest = {}) =>
      kube.patch(APPLICATIONS, metadata, { status: { operationState: { operation, ...state } }, ...rest })
    await report({ phase: 'Running', startedAt: new Date().toISOString() })
    const apply = (items, flags) =>
      items.length > 0 &&
      scene.cluster.kubectl(
        ['apply', '-f', '-', ...flags.split(' ')],
        JSON.stringify({ apiVersion: 'v1', kind: 'List', items }),
      )
    let stage = ''
    let outcome = { phase: 'Succeeded', message: 'successfully synced' }
    try {
      const { objects, hooks, leftovers } = await desired(application)
      // Only the operation's options count, not the spec's.
      const { syncOptions = [], prune } = operation.sync
      const passedOver = leftovers.filter(
        ({ live }) => !prune || [...optionsOf(live), ...syncOptions].includes('Prune=false'),
      )
      outcome.syncResult = {
        revision: '',
        resources: passedOver.map(({ live }) => ({ ...idOf(live), version: 'v1', status: 'PruneSkipped' })),
      }
      const pruned = leftovers.filter((it) => !passedOver.includes(it))
      if (pruned.some(({ live }) => optionsOf(live).includes('Prune=confirm')))
        return report({ phase: 'Running', message: 'Waiting for pruning confirmation' })
      const replaced = objects.filter(({ manifest }) => optionsOf(manifest).includes('Force=true'))
      await deleteEach([...pruned, ...hooks, ...replaced])

      const isInSync = (manifest) =>
        application.status?.resources?.some(
          (it) => keyOf(it) === keyOf(idOf(manifest)) && it.status === 'Synced',
        )
      const manifests = [...hooks, ...objects]
        .filter(({ manifest }) => !(syncOptions.includes('ApplyOutOfSyncOnly=true') && isInSync(manifest)))
        .map(({ manifest }) =>
          application.spec.syncPolicy?.syncOptions?.includes('RespectIgnoreDifferences=true')
            ? ignoring(application, manifest, cache.get(keyOf(idOf(manifest))))
            : manifest,
        )
      if (syncOptions.includes('ServerSideApply=true')) {
        // The migration of 3.1.0 to 3.3.1 is a real client-side apply, and goes by a cache that may be behind.
        const isKubectls = (manifest) =>
          cache
            .get(keyOf(idOf(manifest)))
            ?.metadata.managedFields?.some(({ manager }) => manager === 'kubectl-client-side-apply')
        stage = 'Failed to perform client-side apply migration: '
        await apply(manifests.filter(isKubectls), '--field-manager=kubectl-client-side-apply')
        stage = ''
        await apply(manifests, '--server-side --force-conflicts --field-manager=argocd-controller')
      } else await apply(manifests, '--field-manager=argocd-controller')
      for (const { manifest } of objects) applied.set(keyOf(idOf(manifest)), manifest)
    } catch (error) {
      outcome = {
        phase: 'Failed',
        message: `one or more objects failed to apply, reason: ${stage}${error.stderr.replace(/^.*$/gm, (line) => line.slice(-500))}`,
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

  const finalize = async (application) => {
    const byDefault = application.spec.syncPolicy?.syncOptions ?? []
    for (const { resource, live } of await trackedBy(application, await kube.discover()))
      if (
        ![...optionsOf(live), ...byDefault].includes('Delete=false') &&
        !annotationOf(live, 'helm.sh/resource-policy')
      )
        await kube.delete(resource, live.metadata)
    await kube.patch(APPLICATIONS, application.metadata, { metadata: { finalizers: null } })
  }

  const reconcile = async (application) => {
    const { metadata, spec, status, operation } = application
    if (!(spec.source ?? spec.sources)) return
    const state = status?.operationState
    if (metadata.deletionTimestamp) await finalize(application)
    else if (state?.phase === 'Terminating') {
      const operationState = { phase: 'Failed', message: 'Operation terminated' }
      await kube.patch(APPLICATIONS, metadata, { operation: null, status: { operationState } })
    } else if (operation && !/Retrying|Waiting/.test(state?.message)) await sync(application)
    else if (
      !operation &&
      (metadata.annotations?.[REFRESH] || compared.get(metadata.uid) !== JSON.stringify(spec))
    )
      await compare(application)
  }

  const loop = (async () => {
    for (; isRunning; await sleep(200)) {
      // What is read while one is at work is stale by its end.
      const busy = new Set(atWork.keys())
      for (const application of await listAll(kube, APPLICATIONS, {})) {
        const { uid } = application.metadata
        if (!busy.has(uid))
          atWork.set(
            uid,
            unlessAbsent(reconcile(application)).finally(() => atWork.delete(uid)),
          )
      }
    }
    await Promise.all(atWork.values())
  })()
  return async () => {
    isRunning = false
    await loop
  }
}

/** It knows only JSON pointers two steps deep. */
function ignoring({ spec }, manifest, live) {
  if (!live || !spec.ignoreDifferences) return manifest
  const result = structuredClone(manifest)
  for (const { jsonPointers } of spec.ignoreDifferences.filter(({ kind }) => kind === manifest.kind))
    for (const [, part, key] of jsonPointers.map((pointer) => pointer.split('/')))
      result[part][key] = live[part][key]
  return result
}

function contains(live, wanted) {
  if (typeof wanted !== 'object' || wanted === null) return (wanted ?? live) === live
  return Object.entries(wanted).every(([key, value]) => key === 'status' || contains(live?.[key], value))
}
