import { findHelm, identifyHelm } from '../../../../clients/helm/binary.ts'
import { isPolicyHeldBy, REMEDY_MANAGER } from '../../../../objects/fields/managers.ts'
import { helmOwner, isKeptByUpgrade, RESOURCE_POLICY } from '../../../../objects/helm-metadata.ts'
import { applyMergePatch } from '../../../../objects/merge.ts'
import { keyOf, type Manifest, namespacedName } from '../../../../objects/object.ts'
import type { RollbackPoint } from '../../../../state/ledger/rollback-point.ts'
import type { SecretSourcesByRelease } from '../../../../state/ledger/secret-sources.ts'
import type { Session } from '../../../../state/session.ts'
import { type Change, canBeKept, changeBetween } from '../../../model/change.ts'
import type { Source } from '../../source.ts'
import { describeEdits, findHandEdits, withHandEdits } from '../hand-edits.ts'
import { releasesFrom } from '../release.ts'
import { readRollbackTargets } from './revisions.ts'
import { readLiveStatefulSets } from './stuck-pods.ts'

/** The revisions that Helm's records have from before the runs of a rollback point. */
export function rollbackSource(
  session: Session,
  point: RollbackPoint,
  secretSources: SecretSourcesByRelease,
): Source {
  const { kube, env, helmfile, signal } = session
  return {
    records: point.releases,
    async load() {
      const binary = findHelm(helmfile.helmBinary ?? (env.HELMFILE_HELM_BINARY || 'helm'), '.', env)
      const helm = await identifyHelm(binary, env, signal())
      const { drafts, findings, revisions, sets } = await readRollbackTargets(
        session,
        point,
        helm,
        secretSources,
      )
      const discovery = await kube.discover()
      const keptEdits: string[] = []
      return {
        discovery,
        units: releasesFrom(discovery, drafts),
        deployer: {
          kind: 'rollback',
          helm,
          point,
          revisions,
          keptEdits,
          sets: await readLiveStatefulSets(session, discovery, sets),
        },
        findings,
        adaptTo(paired) {
          for (const { id, desired, before, previous } of paired) {
            if (!desired || !before) continue
            const { forcesConflicts } = desired.unit.applier
            const edits = findHandEdits(desired.manifest, before)
            keptEdits.push(
              ...describeEdits(
                id,
                edits.filter(({ isAddition }) => isAddition || !forcesConflicts),
              ),
            )
            if (!forcesConflicts) desired.manifest = withHandEdits(desired.manifest, edits, previous)
          }
        },
        amend(changes) {
          const staying = changes.filter((change) => canBeKept(change) && mustStay(point, change))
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

/**
 * Whether a rollback must not delete the object: it existed before the deploy, another release has it or takes it
 * back, or it has the keep policy.
 */
function mustStay({ adopted, releases }: RollbackPoint, { id, desired, before }: Change): boolean {
  const owner = before && helmOwner(before.metadata)
  return (
    (owner !== undefined && !releases.some((it) => namespacedName(it) === namespacedName(owner))) ||
    Object.hasOwn(adopted, keyOf(id)) ||
    desired !== undefined ||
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
