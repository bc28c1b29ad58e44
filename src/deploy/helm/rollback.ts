import pLimit from 'p-limit'
import type { Helm } from '../../clients/helm/binary.ts'
import { amendManifest, withoutAmendments } from '../../clients/helm/record-edits.ts'
import {
  listRevisions,
  type Revision,
  readHistory,
  recordStorage,
  restoreRecord,
  rewriteRecord,
} from '../../clients/helm/records.ts'
import type { HelmOutcome } from '../../clients/helm/wrapper/protocol.ts'
import {
  type GateConnection,
  type HelmCall,
  type HelmReply,
  withHelmWrapper,
} from '../../clients/helm/wrapper/server.ts'
import { HELM_GRACE_MS, toHelmfileError } from '../../clients/helmfile/cli.ts'
import { BatchReader } from '../../clients/kube/batch-reader.ts'
import { withPinnedEnv } from '../../clients/kube/child-env.ts'
import { compare } from '../../objects/compare.ts'
import { isPolicyHeldBy, REMEDY_MANAGER, STEP_MANAGER } from '../../objects/fields/managers.ts'
import {
  encodeHelmOwner,
  helmOwner,
  helmOwnerPatch,
  isKeptByUpgrade,
  RESOURCE_POLICY,
} from '../../objects/helm-metadata.ts'
import { idFromKey, keyOf, type Manifest } from '../../objects/object.ts'
import { placedId } from '../../plan/diff/placement.ts'
import type { Plan } from '../../plan/plan.ts'
import { readIsTemplateOf } from '../../plan/sources/helm/ownership.ts'
import type { Release } from '../../plan/sources/helm/release.ts'
import type { TaskOf } from '../../plan/tasks/task.ts'
import { type Deploy, isTouched } from '../../state/ledger/deploy.ts'
import type { Session } from '../../state/session.ts'
import { runChild } from '../../util/child.ts'
import { shellCommand } from '../../util/text.ts'
import { awaitAll } from '../../util/time.ts'
import { assertDeployed } from './assert-deployed.ts'
import type { Execution } from './gated-helm.ts'
import { replaceStuckPods } from './stuck-pods.ts'

/** Has Helm take one release back. */
export async function rollBackRelease(
  { run, gatedHelm }: Execution,
  { release, helm, args, sets }: TaskOf<'revision'>,
): Promise<void> {
  const call = gatedHelm.call(release, args[0] ?? '', (gate) => runHelm(run.session, helm, args, gate))
  await awaitAll([call, replaceStuckPods(run, sets, call)]).finally(() =>
    gatedHelm.gate.assertNothingStopped(),
  )
  await assertDeployed(run.session, [release])
}

/**
 * Edits Helm's records for the time of the rollback, since Helm only compares its newest record with the old one. The
 * newest gets every object that exists, and the old one the hand edits. An uninstalled release gets its record back.
 */
export async function amendRecords(
  session: Session,
  { discovery, changes }: Plan,
  { release, revision }: TaskOf<'records'>,
): Promise<void> {
  const { kube } = session
  const { history, objects, settings } = release
  const [latest, old] = history
    ? [history.latest, revision]
    : await restoreRecords(session, release, revision)
  if (!latest) return
  const keyIn = (manifest: Manifest): string => keyOf(placedId(discovery, manifest, release.namespace))
  if (old) {
    const wanted = new Map(
      objects.filter(({ origin }) => origin === 'template').map(({ id, manifest }) => [keyOf(id), manifest]),
    )
    const withEdits = (manifest: Manifest): Manifest => {
      const edited = wanted.get(keyIn(manifest))
      return edited && compare(manifest, edited).length > 0 ? edited : manifest
    }
    await rewriteRecord(kube, old, (text) => amendManifest(text, withEdits, []))
  }
  if (old === latest) return

  // An object that comes back from another release is as that one has applied it.
  const taken = changes.flatMap(({ desired, previous }) => (desired?.unit === release && previous) || [])
  const previous = [...new Map([...release.previous, ...taken].map((it) => [keyIn(it), it])).values()]
  const listed = new Set((await latest.content()).templates().map(keyIn))
  const existing = new Set(changes.filter(({ before }) => before).map(({ id }) => keyOf(id)))
  const unlisted = previous.filter(
    (manifest) => !listed.has(keyIn(manifest)) && existing.has(keyIn(manifest)),
  )
  // Server-side, only an object's identity matters here. Client-side, Helm's patch starts from this manifest.
  const added = settings.serverSide
    ? unlisted.map(({ apiVersion, kind, metadata }) => ({ apiVersion, kind, metadata }))
    : unlisted
  const applied = new Map(settings.serverSide ? [] : previous.map((manifest) => [keyIn(manifest), manifest]))
  const asApplied = (manifest: Manifest): Manifest => {
    const other = applied.get(keyIn(manifest))
    return other && compare(manifest, other).length > 0 ? other : manifest
  }
  await rewriteRecord(kube, latest, (text) => amendManifest(text, asApplied, added))
}

/** Restores a saved record twice, since Helm needs a newest revision to go back from, and an old one to go to. Returns those two. */
async function restoreRecords(
  { kube, env, access }: Session,
  release: Release,
  saved: Revision | undefined,
): Promise<(Revision | undefined)[]> {
  if (!saved || access.mode !== 'write') return []
  const storage = recordStorage(env)
  for (const number of [saved.number, saved.number + 1])
    await restoreRecord(kube, storage, saved, { number, runId: access.runId })
  const revisions = await listRevisions(kube, storage, release)
  return [revisions[0], revisions.find(({ number }) => number === saved.number)]
}

/** Runs Helm through the wrapper, so that its requests pass the gate. */
async function runHelm(
  session: Session,
  helm: Helm,
  args: string[],
  gate: GateConnection,
): Promise<HelmOutcome> {
  const { kube, log, env, signal } = session
  await kube.untilMayWrite()
  log.info(`  $ ${shellCommand(['helm', ...args])}`)
  let outcome: HelmOutcome = { exitCode: 1, written: [], lastWriteAt: Date.now() }
  const answer = async ({ start }: HelmCall): Promise<HelmReply> => {
    outcome = await start(args, gate)
    return outcome
  }
  const result = await withHelmWrapper(
    { helm, verbs: ['rollback', 'uninstall'], answer },
    (wrapper, variables) =>
      withPinnedEnv(kube.context, { ...env, ...variables }, (pinned) =>
        runChild(wrapper, args, {
          env: pinned,
          signal: signal(),
          interrupt: 'leader',
          graceMs: HELM_GRACE_MS,
        }),
      ),
  )
  if (result.exitCode !== 0) throw toHelmfileError(`helm ${args[0]}`, result)
  return outcome
}

/**
 * Gives adopted objects back to their old owners, and removes the rollback's edits of records and keep policies. It
 * uses only the ledger and the cluster, so it also finishes an earlier attempt.
 */
export async function returnAdoptedObjects(session: Session, deploy: Deploy): Promise<void> {
  const { kube, env, concurrency } = session
  const discovery = await kube.discover()
  const limit = pLimit(concurrency)
  const restored = await limit.map(deploy.releases.filter(isTouched), async (touched) => {
    const history = await readHistory(kube, recordStorage(env), touched)
    for (const revision of history?.revisions.filter(
      ({ number }) => number >= (touched.before?.number ?? 0),
    ) ?? [])
      await rewriteRecord(kube, revision, withoutAmendments)
    const manifests = (await history?.current.content())?.templates() ?? []
    return manifests
      .filter(({ metadata }) => !isKeptByUpgrade(metadata))
      .map((it) => keyOf(placedId(discovery, it, touched.namespace)))
  })
  const reader = new BatchReader(session)
  const found = await Promise.all(
    [...new Set([...restored.flat(), ...Object.keys(deploy.adopted)])].map(async (key) => {
      const id = idFromKey(key)
      const [resource] = discovery.versionsOf(id)
      const live = resource && (await reader.getMetadata(resource, id))
      return resource && live ? [{ key, id, resource, live }] : []
    }),
  )
  await limit.map(found.flat(), async ({ key, id, resource, live }) => {
    const owner = deploy.adopted[key]
    const holder = helmOwner(live)
    const isHeld = async (): Promise<boolean> =>
      holder !== undefined && readIsTemplateOf(session, { discovery, units: [] }, holder, id)
    if (owner !== undefined && owner !== encodeHelmOwner(live) && !(await isHeld()))
      await kube.patch(resource, live, { metadata: helmOwnerPatch(owner) }, STEP_MANAGER)
    if (isPolicyHeldBy(live, REMEDY_MANAGER))
      await kube.patch(
        resource,
        live,
        { metadata: { annotations: { [RESOURCE_POLICY]: null } } },
        REMEDY_MANAGER,
      )
  })
}
