import pLimit from 'p-limit'
import { syncConcurrencyOf } from '../clients/helmfile/options.ts'
import { withErrorSubject } from '../clients/kube/api-error.ts'
import type { Resource } from '../objects/kinds.ts'
import { describeObject, keyOf, type LiveObject, type ObjectId } from '../objects/object.ts'
import { DRY_RUN, type Session } from '../state/session.ts'
import { type FollowOptions, withApplications } from './applications.ts'
import { readDeployerBindings } from './diff/admission.ts'
import type { Change } from './diff/change.ts'
import { readCrdUsage } from './diff/crd-usage.ts'
import { readLivePairs } from './diff/pair.ts'
import { predictAll, predictFromManifests } from './diff/predict.ts'
import { readStakes } from './diff/stakes.ts'
import { readWebhookFacts } from './diff/webhooks.ts'
import { confirmDrift } from './drift.ts'
import { withoutDryRun } from './offline.ts'
import { assertNoneFailed } from './repairs.ts'
import { type ChangeSet, changeSetOf } from './rules/change-set.ts'
import { answer } from './rules/future-state/answers.ts'
import type { Questions } from './rules/future-state/survey.ts'
import { handOverToHelm } from './sources/helm/hand-over.ts'
import { dryRunLeftoverHook } from './sources/helm/hooks.ts'
import { readNamespacesToCreate } from './sources/helm/namespaces.ts'
import { dropForeignCrds, readForeignOwner } from './sources/helm/ownership.ts'
import { readSparedObjects } from './sources/helm/spared.ts'
import type { Loaded } from './sources/source.ts'

/** What a plan holds a source's manifests against. It is never written to. */
export interface Cluster extends Pick<Session, 'secrets' | 'kubectl'> {
  /**
   * One change for each object, with its present state. What has not been written to since `earlier` is not fetched
   * again, and if that `isCurrent`, the cluster is not even asked.
   */
  pair(loaded: Loaded, earlier: Change[], options?: { isCurrent: boolean }): Promise<Change[]>
  /** Takes out of this drift what only the manifests make seem so. */
  confirmDrift(suspects: Change[]): Promise<Change[]>
  /** Works out what becomes of each, and gathers the facts that the rules need. */
  predict(loaded: Loaded, paired: Change[], options: PredictionOptions): Promise<ChangeSet>
  /** Adds what Argo CD will make of the changes to its Applications. */
  follow(loaded: Loaded, changeSet: ChangeSet, options: FollowOptions): Promise<ChangeSet>
  /** Answers the rules' questions about what else it holds. */
  answer(changeSet: ChangeSet, questions: Questions): Promise<void>
}

export interface PredictionOptions {
  skipPreview?: boolean
  /** The user may only read, which rules out a dry run too. */
  readOnly?: boolean
  /** An earlier plan's changes, if nothing has been written since but repairs. Their dry runs still hold. */
  settled?: Change[]
  /** The changes of the same plan that come first. Their CRDs count. */
  preceding?: Change[]
}

export function liveCluster(writer: Session): Cluster {
  const session = { ...writer, access: DRY_RUN }
  const cluster: Cluster = {
    secrets: session.secrets,
    kubectl: session.kubectl,
    pair: (...args) => pair(session, ...args),
    confirmDrift: (suspects) => confirmDrift(session, suspects),
    predict: (loaded, paired, options) => predict(session, loaded, paired, options),
    follow: (...args) => withApplications(session, cluster, ...args),
    answer({ discovery, survey, isReadOnly, changes }, questions) {
      const triesPods = !isReadOnly && !changes.some(({ isPreviewSkipped }) => isPreviewSkipped)
      return answer({ ...session, discovery, triesPods }, survey, questions)
    },
  }
  return cluster
}

async function pair(
  session: Session,
  loaded: Loaded,
  earlier: Change[],
  { isCurrent = false } = {},
): Promise<Change[]> {
  const { kube, concurrency } = session
  const known = new Map(earlier.map(({ id, before }) => [keyOf(id), before]))
  const read = async (resource: Resource, id: ObjectId): Promise<LiveObject | undefined> => {
    const object = known.get(keyOf(id))
    if (isCurrent && known.has(keyOf(id))) return object
    const now = object?.apiVersion === resource.apiVersion ? await kube.getMetadata(resource, id) : undefined
    return now && now.resourceVersion === object?.metadata.resourceVersion ? object : kube.get(resource, id)
  }
  const paired = await readLivePairs(
    loaded,
    (resource, id) => withErrorSubject(describeObject(id), read(resource, id)),
    concurrency,
  )
  if (!loaded.deployer) return paired
  return readSparedObjects(session, loaded, await dropForeignCrds(session, loaded, paired))
}

async function predict(
  session: Session,
  state: Loaded,
  paired: Change[],
  { skipPreview, readOnly = false, settled = [], preceding = [] }: PredictionOptions,
): Promise<ChangeSet> {
  const { kube, log, concurrency } = session
  if (paired.length > 0) log.progress(`Comparing ${paired.length} objects with the cluster`)
  const informed = await pLimit(concurrency).map(paired, async (change) => ({
    ...change,
    usage: await withErrorSubject(
      `The objects of ${describeObject(change.id)}`,
      readCrdUsage(kube, change, paired),
    ),
    foreignOwner: await readForeignOwner(session, state, change),
    leftover: await withErrorSubject(
      `The dry run of ${describeObject(change.id)}`,
      dryRunLeftoverHook(readOnly ? undefined : kube, change),
    ),
  }))
  const repairs = await handOverToHelm(session, state, informed)
  assertNoneFailed(repairs)
  const predicted =
    skipPreview || readOnly
      ? informed.map((change) => ({
          ...(readOnly
            ? withoutDryRun(change, repairs)
            : predictFromManifests(change, 'the preview is skipped')),
          isPreviewSkipped: true,
        }))
      : await predictAll(session, state, informed, repairs, { settled, preceding })
  const changes = await readDeployerBindings(kube, await readStakes(session, state.discovery, predicted))
  return {
    ...changeSetOf(state, changes),
    repairs,
    isReadOnly: readOnly,
    isConcurrent:
      state.deployer?.kind === 'helmfile' && syncConcurrencyOf(state.deployer.project.options) !== 1,
    leftBehind: state.leftBehind ?? [],
    webhooks: await readWebhookFacts(kube, changes),
    namespaces: await readNamespacesToCreate(session, state),
  }
}
