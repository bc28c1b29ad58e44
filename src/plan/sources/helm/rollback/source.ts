import { BatchReader } from '../../../../clients/kube/batch-reader.ts'
import type { Discovery } from '../../../../clients/kube/discovery.ts'
import { isPolicyHeldBy, REMEDY_MANAGER } from '../../../../objects/fields/managers.ts'
import {
  helmOwner,
  isKeptByUpgrade,
  isOwnedByRelease,
  RESOURCE_POLICY,
} from '../../../../objects/helm-metadata.ts'
import { isKind, JOBS, PODS } from '../../../../objects/kinds.ts'
import { applyMergePatch } from '../../../../objects/merge.ts'
import { keyOf, type Manifest, namespacedName, type ObjectId } from '../../../../objects/object.ts'
import { isDataKind } from '../../../../objects/storage.ts'
import { type Deploy, isTouched } from '../../../../state/ledger/deploy.ts'
import type { SecretSourcesByRelease } from '../../../../state/ledger/secret-sources.ts'
import type { Session } from '../../../../state/session.ts'
import { without } from '../../../../util/lists.ts'
import { awaitAll } from '../../../../util/time.ts'
import { placedId } from '../../../diff/placement.ts'
import { type Change, canBeKept, changeBetween, isDeleted } from '../../../model/change.ts'
import { previousManifest } from '../../../model/unit.ts'
import type { Source } from '../../source.ts'
import { describeEdits, findHandEdits, type HandEdit, withHandEdits } from '../hand-edits.ts'
import { releasesFrom } from '../release.ts'
import { readOwnHelm } from '../uninstall.ts'
import { type RollbackTargets, readRollbackTargets } from './revisions.ts'
import { readLiveStatefulSets } from './stuck-pods.ts'

/** The revisions that Helm's records have from before the runs of a deploy. */
export function rollbackSource(
  session: Session,
  deploy: Deploy,
  secretSources: SecretSourcesByRelease,
): Source {
  const { kube } = session
  return {
    records: deploy.releases,
    async load() {
      const [helm, discovery] = await awaitAll([readOwnHelm(session), kube.discover()])
      const { drafts, findings, revisions, sets, exposed } = await readRollbackTargets(
        session,
        deploy,
        helm,
        discovery,
        secretSources,
      )
      const edits = new Map<string, HandEdit[]>()
      const keptEdits: string[] = []
      const lostEdits: string[] = []
      return {
        discovery,
        units: releasesFrom(discovery, drafts),
        deployer: {
          kind: 'rollback',
          helm,
          deploy,
          revisions,
          keptEdits,
          lostEdits,
          missing: await readMissing(session, discovery, exposed),
          sets: await readLiveStatefulSets(session, discovery, sets),
        },
        findings,
        adaptTo(paired) {
          for (const change of paired) {
            const { desired, before } = change
            if (!desired || !before) continue
            change.previous = lastAppliedByOwner(change) ?? change.previous
            const own = findHandEdits(desired.manifest, before)
            edits.set(keyOf(change.id), own)
            if (!desired.unit.applier.forcesConflicts)
              desired.manifest = withHandEdits(desired.manifest, own, change.previous)
          }
        },
        amend(changes) {
          const staying = changes.filter((change) => canBeKept(change) && mustStay(deploy, change))
          for (const change of changes) {
            const isMadeAnew = isDeleted(change) && !staying.includes(change)
            const { kept, lost } = fateOfEdits(change, edits.get(keyOf(change.id)) ?? [], isMadeAnew)
            keptEdits.push(...kept)
            lostEdits.push(...lost)
          }
          const withKept = (change: Change): Change =>
            change.removal && staying.includes(change)
              ? { ...change, removal: { ...change.removal, isKept: true } }
              : change
          return {
            changes: changes.map(withKept).map(withoutOwnPolicy),
            kept: staying.map(({ id }) => id),
          }
        },
      }
    },
  }
}

/** Describes the hand edits that a rollback keeps, and those that go with an object that it makes anew. */
function fateOfEdits(
  { id, desired }: Change,
  edits: HandEdit[],
  isMadeAnew: boolean,
): Record<'kept' | 'lost', string[]> {
  const kept = edits.filter(({ isAddition }) =>
    isAddition ? !isMadeAnew : !desired?.unit.applier.forcesConflicts,
  )
  return { kept: describeEdits(id, kept), lost: describeEdits(id, isMadeAnew ? without(edits, kept) : []) }
}

/** Returns the manifest by which the release that gives an object up has applied it, if that one has it now. */
function lastAppliedByOwner({ id, before, removal }: Change): Manifest | undefined {
  return before && removal && isOwnedByRelease(before.metadata, removal.unit)
    ? previousManifest(removal.unit, id)
    : undefined
}

/**
 * Whether a rollback must not delete the object: it existed before the deploy, another release has it or takes it
 * back, or it has the keep policy.
 */
function mustStay(
  { adopted, releases: planned }: Deploy,
  { id, desired, removal, before, refusal, prediction }: Change,
): boolean {
  const releases = planned.filter(isTouched)
  const owner = before && helmOwner(before.metadata)
  return (
    (owner !== undefined && !releases.some((it) => namespacedName(it) === namespacedName(owner))) ||
    Object.hasOwn(adopted, keyOf(id)) ||
    // An object of a replaced release is made anew only if it holds no data, and may not take the update.
    (desired !== undefined &&
      (isDataKind(id) ||
        (!refusal && prediction.basis === 'exact') ||
        !removal ||
        namespacedName(removal.unit) !== namespacedName(desired.unit))) ||
    (before !== undefined && isKeptByUpgrade(before.metadata))
  )
}

/** Predicts that a remedy's keep policy is removed from an object that is back in its release. */
function withoutOwnPolicy(change: Change): Change {
  const { before, after, desired } = change
  if (
    !desired ||
    !before ||
    !after ||
    !isPolicyHeldBy(before.metadata, REMEDY_MANAGER) ||
    isKeptByUpgrade(desired.manifest.metadata)
  )
    return change
  const cleared = applyMergePatch(after, {
    metadata: { annotations: { [RESOURCE_POLICY]: null } },
  }) as Manifest
  return { ...change, ...changeBetween(before, cleared) }
}

/** Finds those of the objects that do not exist. A Job or a Pod may have ended and gone by itself. */
async function readMissing(
  session: Session,
  discovery: Discovery,
  objects: RollbackTargets['exposed'],
): Promise<{ release: string; id: ObjectId }[]> {
  const reader = new BatchReader(session)
  const missing = await Promise.all(
    objects.map(async ({ release, manifest }) => {
      const id = placedId(discovery, manifest, release.namespace)
      const [resource] = discovery.versionsOf(id)
      const isThere = !resource || isKind(id, JOBS, PODS) || (await reader.getMetadata(resource, id))
      return isThere ? [] : [{ release: namespacedName(release), id }]
    }),
  )
  return missing.flat()
}
