import pLimit from 'p-limit'
import { syncConcurrencyOf } from '../clients/helmfile/options.ts'
import { withErrorSubject } from '../clients/kube/api-error.ts'
import { BatchReader } from '../clients/kube/batch-reader.ts'
import type { Resource } from '../objects/kinds.ts'
import { describeObject, keyOf, type LiveObject, type ObjectId } from '../objects/object.ts'
import { assertNoneFailed } from '../repair/repair.ts'
import type { SparedObject } from '../state/ledger/format.ts'
import { DRY_RUN, type Session } from '../state/session.ts'
import { answerQueries } from './answer-queries.ts'
import { readDeployerBindings } from './diff/admission.ts'
import { type ChangeSet, changeSetOf, type PreviewMode } from './diff/change-set.ts'
import type { PendingQueries } from './diff/cluster-queries.ts'
import { readCrdUsage } from './diff/crd-usage.ts'
import { readImpact } from './diff/impact.ts'
import { readLivePairs } from './diff/pair.ts'
import { predictAll, predictFromManifests } from './diff/predict.ts'
import { readWebhookFacts } from './diff/webhooks.ts'
import { confirmDrift } from './drift.ts'
import { type Change, estimated } from './model/change.ts'
import { followApplications, type PlanCallbacks } from './sources/argocd/applications.ts'
import { handOverToHelm } from './sources/helm/hand-over.ts'
import { dryRunLeftoverHook } from './sources/helm/hooks.ts'
import { readNamespacesToCreate } from './sources/helm/namespaces.ts'
import { dropForeignCrds, readForeignOwner } from './sources/helm/ownership.ts'
import { readSpared, readSparedObjects } from './sources/helm/spared.ts'
import { estimateWithoutDryRun } from './sources/manifests/estimate.ts'
import type { LoadedSource } from './sources/source.ts'

/** What a plan compares a source's manifests with: a live cluster, or older manifests. It is never written to. */
export interface Cluster extends Pick<Session, 'secrets' | 'kubectl'> {
  /**
   * Returns one change for each object, with its live state. An object that is unchanged since `earlier` is not
   * fetched again.
   */
  pair(loaded: LoadedSource, earlier: Change[], options?: PairingOptions): Promise<Change[]>
  /** Checks suspected drift with dry runs, and clears what only normalization or admission explains. */
  confirmDrift(suspects: Change[]): Promise<Change[]>
  /** Predicts what becomes of each object, and gathers the facts that the rules need. */
  predict(loaded: LoadedSource, paired: Change[], options: PredictionOptions): Promise<ChangeSet>
  /** Adds what Argo CD will make of the changes to its Applications. */
  follow(
    loaded: LoadedSource,
    changeSet: ChangeSet,
    options: PredictionOptions & Pick<PlanCallbacks, 'settle'>,
  ): Promise<ChangeSet>
  /** Answers the rules' queries about other objects. */
  answer(changeSet: ChangeSet, pending: PendingQueries): Promise<void>
}

export interface PairingOptions {
  /** The earlier objects are taken as unchanged, without asking. */
  isCurrent?: boolean
  isWanted?: (id: ObjectId) => boolean
}

export interface PredictionOptions {
  preview?: Exclude<PreviewMode, 'offline'>
  /** An earlier plan's changes, if nothing has been written since but repairs. Their dry runs still hold. */
  settled?: Change[]
  /** The changes of the same plan that come first. Their CRDs count. */
  preceding?: Change[]
}

export function liveCluster(writer: Session): Cluster {
  const session = { ...writer, access: DRY_RUN }
  let spared: SparedObject[] = []
  const pair: Cluster['pair'] = async (loaded, earlier, options = {}) => {
    const [paired, onRecord] = await Promise.all([
      readPairs(session, loaded, earlier, options),
      loaded.deployer && !options.isCurrent ? readSpared(session) : spared,
    ])
    spared = onRecord
    if (!loaded.deployer) return paired
    return readSparedObjects(session, loaded, await dropForeignCrds(session, loaded, paired), spared)
  }
  return {
    secrets: session.secrets,
    kubectl: session.kubectl,
    pair,
    confirmDrift: (suspects) => confirmDrift(session, suspects),
    predict: (loaded, paired, options) => predict(session, loaded, paired, options),
    follow: (loaded, changeSet, { settle, preview }) =>
      followApplications(session, loaded, changeSet, {
        pair: (state) => pair(state, []),
        predict: (state, paired, preceding) => predict(session, state, paired, { preview, preceding }),
        settle,
      }),
    answer: ({ discovery, queries, preview }, pending) =>
      answerQueries({ ...session, discovery, triesPods: preview === 'dry-run' }, queries, pending),
  }
}

function readPairs(
  session: Session,
  loaded: LoadedSource,
  earlier: Change[],
  { isCurrent, isWanted }: PairingOptions,
): Promise<Change[]> {
  const reader = new BatchReader(session)
  const known = new Map(earlier.map(({ id, before }) => [keyOf(id), before]))
  const read = async (resource: Resource, id: ObjectId): Promise<LiveObject | undefined> => {
    const object = known.get(keyOf(id))
    if (isCurrent && known.has(keyOf(id))) return object
    const now =
      object?.apiVersion === resource.apiVersion ? await reader.getMetadata(resource, id) : undefined
    return now && now.resourceVersion === object?.metadata.resourceVersion ? object : reader.get(resource, id)
  }
  return readLivePairs(
    loaded,
    (resource, id) => withErrorSubject(describeObject(id), read(resource, id)),
    isWanted,
  )
}

async function predict(
  session: Session,
  state: LoadedSource,
  paired: Change[],
  { preview = 'dry-run', settled = [], preceding = [] }: PredictionOptions,
): Promise<ChangeSet> {
  const { kube, log, readConcurrency } = session
  if (paired.length > 0) log.progress(`Comparing ${paired.length} objects with the cluster`)
  const informed = await pLimit(readConcurrency).map(paired, async (change) => ({
    ...change,
    usage: await withErrorSubject(
      `The objects of ${describeObject(change.id)}`,
      readCrdUsage(kube, change, paired),
    ),
    foreignOwner: await readForeignOwner(session, state, change),
    leftover: await withErrorSubject(
      `The dry run of ${describeObject(change.id)}`,
      dryRunLeftoverHook(preview === 'read-only' ? undefined : kube, change),
    ),
  }))
  const repairs = await handOverToHelm(session, state, informed)
  assertNoneFailed(repairs)
  const estimate = (change: Change): Change =>
    preview === 'read-only'
      ? estimateWithoutDryRun(change, repairs)
      : predictFromManifests(change, estimated('the preview is skipped'))
  const predicted =
    preview === 'dry-run'
      ? await predictAll(session, state, informed, repairs, { settled, preceding })
      : informed.map(estimate)
  const changes = await readDeployerBindings(kube, await readImpact(session, state.discovery, predicted))
  return {
    ...changeSetOf(state, changes),
    repairs,
    preview,
    isConcurrent: state.deployer?.kind === 'helmfile' && syncConcurrencyOf(state.deployer.project) !== 1,
    ...(await state.readRemoved?.()),
    webhooks: await readWebhookFacts(session, changes),
    namespaces: await readNamespacesToCreate(session, state),
  }
}

/** Returns the mode that --read-only and --skip-preview select. */
export function previewMode({
  readOnly,
  skipPreview,
}: {
  readOnly?: boolean
  skipPreview?: boolean
}): PredictionOptions['preview'] {
  if (readOnly) return 'read-only'
  return skipPreview ? 'skipped' : 'dry-run'
}
