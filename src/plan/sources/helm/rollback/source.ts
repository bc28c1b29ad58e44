import { findHelm, identifyHelm } from '../../../../clients/helm/binary.ts'
import { isPolicyHeldBy, REMEDY_MANAGER } from '../../../../objects/fields/managers.ts'
import { helmOwner, isKeptByUpgrade, RESOURCE_POLICY } from '../../../../objects/helm-metadata.ts'
import { keyOf, type Manifest, namespacedName } from '../../../../objects/object.ts'
import type { RollbackPoint } from '../../../../state/ledger/rollback-point.ts'
import type { SecretSourcesByRelease } from '../../../../state/ledger/secret-sources.ts'
import type { Session } from '../../../../state/session.ts'
import { type Change, changeBetween } from '../../../diff/change.ts'
import { mergePatched } from '../../../diff/merge.ts'
import { dueRemedy, type RemedyChooser } from '../../../remedies/catalogue.ts'
import { canBeKept } from '../../../remedies/keep.ts'
import type { RemedyName } from '../../../rules/finding.ts'
import type { Source } from '../../source.ts'
import { describeEdits, handEditsIn, withHandEdits } from '../hand-edits.ts'
import { releasesFrom } from '../release.ts'
import { readLiveSets } from './stuck-pods.ts'
import { readWayBack } from './way-back.ts'

/** Remedies that a rollback applies by itself, since there is no module to declare them in. */
const AUTOMATIC: RemedyName[] = ['recreate', 'repair-record', 'migrate-storage']
const KEY_PREFIX = 'rollback'

/** The revisions that Helm's records have from before the runs of a rollback point. */
export function revisionsSource(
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
      const { drafts, findings, revisions, sets } = await readWayBack(session, point, helm, secretSources)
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
          sets: await readLiveSets(session, discovery, sets),
        },
        findings,
        adaptTo(paired) {
          for (const { id, desired, before, previous } of paired) {
            if (!desired || !before) continue
            const { forcesConflicts } = desired.unit.applier
            const edits = handEditsIn(desired.manifest, before)
            keptEdits.push(
              ...describeEdits(
                id,
                edits.filter(({ isAddition }) => isAddition || !forcesConflicts),
              ),
            )
            if (!forcesConflicts) desired.manifest = withHandEdits(desired.manifest, edits, previous)
          }
        },
        foresee(changeSet) {
          const staying = changeSet.changes.filter((change) => canBeKept(change) && mustStay(point, change))
          const withKept = (change: Change): Change =>
            change.drop && staying.includes(change)
              ? { ...change, drop: { ...change.drop, isKept: true } }
              : change
          return {
            changes: changeSet.changes.map(withKept).map(withoutOwnPolicy),
            remedies: staying.map(({ id }) => dueRemedy('keep', KEY_PREFIX, id, changeSet)),
          }
        },
      }
    },
  }
}

/** It existed before the run, or another release has it or takes it back, or it has the keep policy that an uninstall ignores. */
function mustStay({ adopted, releases }: RollbackPoint, { id, desired, before }: Change): boolean {
  const owner = before && helmOwner(before.metadata)
  return (
    (owner !== undefined && !releases.some((it) => namespacedName(it) === namespacedName(owner))) ||
    Object.hasOwn(adopted, keyOf(id)) ||
    desired !== undefined ||
    (before !== undefined && isKeptByUpgrade(before.metadata))
  )
}

export function remediesOfRollback({ recreated }: RollbackPoint): RemedyChooser {
  return ({ object, offers = [] }) => {
    const wasRecreated = object && recreated.includes(keyOf(object))
    const offer = offers.find((it) => AUTOMATIC.includes(it.do) && (!it.caution || wasRecreated))
    return offer && { do: offer.do, version: KEY_PREFIX }
  }
}

/** The keep policy that a remedy has put on an object comes off again once that is back in its release. */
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
  const cleared = mergePatched(after, { metadata: { annotations: { [RESOURCE_POLICY]: null } } }) as Manifest
  return { ...change, ...changeBetween(before, cleared) }
}
