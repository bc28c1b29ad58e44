import type { Change } from '../../changes/change.ts'
import { changeBetween } from '../../changes/change.ts'
import { commandLine } from '../../command-line.ts'
import { isPolicyHeldBy } from '../../fields/keep-policy.ts'
import { REMEDY } from '../../fields/managers.ts'
import type { Helm } from '../../helm/binary.ts'
import { isKeptByUpgrade, RESOURCE_POLICY } from '../../objects/helm-marks.ts'
import type { Manifest } from '../../objects/object.ts'
import { keyOf, labelOf } from '../../objects/object.ts'
import { forecast, readRunChanges } from '../../plan/forecast.ts'
import { permissionFindings } from '../../plan/permissions.ts'
import type { HelmPlan } from '../../plan/plan.ts'
import { concluded } from '../../plan/plan.ts'
import { mergePatched } from '../../releases/client-side-patch.ts'
import { syncNeeds } from '../../releases/permissions.ts'
import type { Release } from '../../releases/release.ts'
import { releasesFrom, settingsOf } from '../../releases/release.ts'
import type { RemedyChooser } from '../../remedies/catalogue.ts'
import { dueRemedy, judge } from '../../remedies/catalogue.ts'
import { canBeKept } from '../../remedies/keep.ts'
import type { RemedyName } from '../../rules/finding.ts'
import { assertUnblocked } from '../../rules/finding.ts'
import { ruleContextOf } from '../../rules/rule.ts'
import type { Waiver } from '../../rules/waivers.ts'
import type { Session } from '../../session/session.ts'
import type { RollbackPoint } from '../../state/rollback-point.ts'
import { withHandEdits } from './hand-edits.ts'
import type { Way } from './way-back.ts'
import { readWayBack } from './way-back.ts'

export interface RollbackPlan extends HelmPlan {
  revisions: Way['revisions']
}

/** Remedies that a rollback applies by itself, since there is no module to declare them in. */
const AUTOMATIC: RemedyName[] = ['recreate', 'repair-record', 'migrate-storage']
const KEY_PREFIX = 'rollback'

/** Writes nothing. */
export async function planRollback(
  session: Session,
  point: RollbackPoint,
  helm: Helm,
  waivers: Waiver[],
): Promise<RollbackPlan> {
  const { drafts, findings, revisions } = await readWayBack(session, point, helm)
  const discovery = await session.kube.discover()
  const target = { discovery, units: releasesFrom(discovery, drafts) }
  const paired = await readRunChanges(session, target)
  assertUnblocked(await permissionFindings(session, await syncNeeds(session, target, paired)))
  for (const { desired, before } of paired)
    if (desired && before && !settingsOf(desired.unit).forcesConflicts)
      desired.manifest = withHandEdits(desired.manifest, before)

  const foreseen = await forecast(session, target, paired)
  const staying = foreseen.changes.filter((change) => canBeKept(change) && mustStay(point, change))
  const keeps = staying.map(({ id }) => dueRemedy('keep', KEY_PREFIX, id, foreseen))
  const changes = foreseen.changes.map((change) =>
    withoutOwnPolicy(
      change.drop && staying.includes(change)
        ? { ...change, drop: { ...change.drop, isKept: true } }
        : change,
    ),
  )
  const judgement = judge({ ...foreseen, changes }, chooseFor(point), ruleContextOf(session))
  const whole = {
    ...judgement,
    findings: [...findings, ...judgement.findings],
    remedies: [...keeps, ...judgement.remedies],
  }
  const commands = target.units.map((release) =>
    commandLine(['helm', ...helmArgsFor(release, revisions, helm)]),
  )
  return { ...(await concluded(session, whole, waivers)), declared: [], helm, commands, revisions }
}

/** It existed before the run, or an old release takes it back, or it has the keep policy that an uninstall ignores. */
function mustStay({ adopted }: RollbackPoint, { id, desired, before }: Change): boolean {
  return (
    Object.hasOwn(adopted, keyOf(id)) ||
    desired !== undefined ||
    (before !== undefined && isKeptByUpgrade(before.metadata))
  )
}

function chooseFor({ recreated }: RollbackPoint): RemedyChooser {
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
    !isPolicyHeldBy(before.metadata, REMEDY) ||
    isKeptByUpgrade(desired.manifest.metadata)
  )
    return change
  const cleared = mergePatched(after, { metadata: { annotations: { [RESOURCE_POLICY]: null } } }) as Manifest
  return { ...change, ...changeBetween(before, cleared) }
}

export function helmArgsFor(release: Release, revisions: Way['revisions'], helm: Helm): string[] {
  const { name, namespace, settings } = release
  const revision = revisions.get(labelOf(release))
  const common = [
    `--namespace=${namespace}`,
    ...(settings.runsHooks ? [] : ['--no-hooks']),
    ...(settings.timeout ? [`--timeout=${settings.timeout}`] : []),
  ]
  if (!revision) return ['uninstall', name, ...common]
  return [
    'rollback',
    name,
    String(revision.number),
    ...common,
    // Its own limit could cost a second attempt the very revision that it needs.
    '--history-max=0',
    ...(settings.waits ? ['--wait'] : []),
    // Otherwise Helm 4 applies a Helm 3 revision client-side, and overwrites hand edits.
    ...(helm.major >= 4 ? [`--server-side=${settings.serverSide}`] : []),
    ...(settings.serverSide && settings.forcesConflicts ? ['--force-conflicts'] : []),
  ]
}
