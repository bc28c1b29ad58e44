import pLimit from 'p-limit'
import { deletesOnApiVersionChange, type Helm } from '../../../../clients/helm/binary.ts'
import {
  type ReleaseHistory,
  type Revision,
  type RevisionContent,
  readHistory,
  recordStorage,
} from '../../../../clients/helm/records.ts'
import { releaseId } from '../../../../objects/helm-metadata.ts'
import { isStatefulSet } from '../../../../objects/kinds.ts'
import {
  idOf,
  keyOf,
  type Manifest,
  type NamespacedName,
  namespacedName,
} from '../../../../objects/object.ts'
import type { RollbackPoint, TouchedRelease } from '../../../../state/ledger/rollback-point.ts'
import type { SecretSourcesByRelease } from '../../../../state/ledger/secret-sources.ts'
import type { Session } from '../../../../state/session.ts'
import { ShipstepError } from '../../../../util/errors.ts'
import { acceptFlag, type Finding } from '../../../model/finding.ts'
import type { ReleaseDraft } from '../release.ts'
import { asRendered } from '../render/output.ts'
import { addRecordedSecrets } from '../secret-values.ts'
import { PLAIN_SETTINGS, type ReleaseSettings } from '../settings.ts'

export interface RollbackTargets {
  drafts: ReleaseDraft[]
  findings: Finding[]
  /** The revision that each release goes back to, by `namespace/name`. */
  revisions: Map<string, Revision>
  /** The StatefulSets of those revisions, even for a release that is already back. */
  sets: { release: NamespacedName; manifest: Manifest }[]
}

/** Reads what Helm has to do to roll each release back, the last one first. */
export async function readRollbackTargets(
  session: Session,
  point: RollbackPoint,
  helm: Helm,
  secretSources: SecretSourcesByRelease,
): Promise<RollbackTargets> {
  const { kube, env, concurrency } = session
  const ways = await pLimit(concurrency).map(point.releases.toReversed(), async (touched) => {
    const history = await readHistory(kube, recordStorage(env), touched)
    const since = history?.revisions.filter(({ number }) => number >= (touched.before?.number ?? 0)) ?? []
    await addRecordedSecrets(session, secretSources[namespacedName(touched)], since)
    return readRollbackTarget(session, point, helm, touched, history)
  })
  return {
    drafts: ways.flatMap(({ draft }) => draft ?? []),
    findings: ways.flatMap(({ findings }) => findings),
    sets: ways.flatMap(({ sets = [] }) => sets),
    revisions: new Map(
      ways.flatMap(({ draft, revision }) => (draft && revision ? [[namespacedName(draft), revision]] : [])),
    ),
  }
}

async function readRollbackTarget(
  session: Session,
  point: RollbackPoint,
  helm: Helm,
  touched: TouchedRelease,
  history: ReleaseHistory | undefined,
): Promise<{
  draft?: ReleaseDraft
  revision?: Revision
  findings: Finding[]
  sets?: RollbackTargets['sets']
}> {
  const { name, namespace, before } = touched
  const revision = history?.revisions.find(({ record }) => record.uid === before?.uid)
  if (before && !revision) return { findings: [revisionMissing(touched, before.number)] }
  if (!history) return { findings: [] }

  const [latest, wanted] = [await history.latest.content(), await revision?.content()]
  const isBack =
    history.latest.status === 'deployed' && latest.description === `Rollback to ${before?.number}`
  // A release needs nothing if Helm made no revision of it, unless a remedy has recreated one of its objects.
  const isUntouched =
    history.latest === revision &&
    !point.recreated.some((key) => wanted?.templates().some((it) => key.endsWith(`/${it.metadata.name}`)))
  const sets = (wanted?.templates() ?? [])
    .filter((it) => isStatefulSet(idOf(it)))
    .map((manifest) => ({ release: touched, manifest }))
  if (isBack) return { findings: [], sets }
  if (isUntouched) return { findings: [] }
  if (latest.serverSide && helm.major < 4)
    throw new ShipstepError(
      `Release ${namespacedName(touched)} was applied server-side, which takes Helm 4`,
      'Name it with --helm-binary.',
    )

  const draft: ReleaseDraft = {
    name,
    namespace,
    action: wanted ? 'rollback' : 'uninstall',
    history,
    chart: wanted?.chart,
    previousChart: latest.chart,
    objects: [
      ...asRendered(wanted?.templates() ?? [], 'template'),
      ...asRendered((wanted ?? latest).hooks(), 'hook'),
    ],
    previous: await readManifestsSince(history, revision),
    previousCrds: [],
    previousHooks: latest.hooks(),
    settings: settingsFor(touched, helm, latest.serverSide, session.helmfile.forceConflicts),
  }
  return {
    draft,
    revision,
    sets,
    findings: (await readIsOwnRevision(touched, history.latest))
      ? []
      : [releaseChanged(touched, history.latest)],
  }
}

/**
 * Returns every object that the release may have in the cluster, as it was applied last. Helm looks only at the newest
 * revision, and would orphan what a failed attempt has left.
 */
async function readManifestsSince(
  { revisions }: ReleaseHistory,
  target: Revision | undefined,
): Promise<Manifest[]> {
  const contents = await Promise.all(
    revisions.filter(({ number }) => number >= (target?.number ?? 0)).map(({ content }) => content()),
  )
  // A failed rollback has the target's manifest, though it may have applied none of it, so other revisions take
  // precedence.
  const isRollback = ({ description }: RevisionContent): boolean => description.startsWith('Rollback ')
  const oldestFirst = [...contents.filter(isRollback), ...contents.filter((it) => !isRollback(it)).reverse()]
  return [
    ...new Map(
      oldestFirst.flatMap((it) => it.templates()).map((manifest) => [keyOf(idOf(manifest)), manifest]),
    ).values(),
  ]
}

/** Whether shipstep has made the newest revision. */
export async function readIsOwnRevision(
  { last, isInFlight }: TouchedRelease,
  latest: Revision,
): Promise<boolean> {
  const since = latest.number - (last?.number ?? 0)
  // An unfinished revision may have been deleted, as the rule stuck-release advises.
  if (latest.record.uid === last?.uid || since < 0) return true
  return (
    isInFlight &&
    (since === 1 || (since === 2 && (await latest.content()).description.startsWith('Rollback ')))
  )
}

function settingsFor(
  { runsHooks, waits, waitStrategy, waitsForJobs, timeout }: TouchedRelease,
  helm: Helm,
  serverSide: boolean,
  forcesConflicts: boolean,
): ReleaseSettings {
  return {
    ...PLAIN_SETTINGS,
    serverSide,
    // Helm would take over only the fields of its newest revision's objects, so shipstep hands them all over itself.
    takesOverOwnUpdates: false,
    forcesConflicts,
    takesOwnership: true,
    runsHooks,
    waits,
    waitStrategy,
    waitsForJobs,
    timeout,
    deletesOnApiVersionChange: deletesOnApiVersionChange(helm),
  }
}

function revisionMissing(release: NamespacedName, number: number): Finding {
  const object = releaseId(release)
  return {
    rule: 'revision-missing',
    severity: 'error',
    object,
    message: `Helm no longer has its revision ${number}, to which it would go back. An uninstall deletes a release's history, and historyMax shortens it`,
    fix: `Pass ${acceptFlag('revision-missing', object)} to leave this release as it is, and afterwards sync it from the old checkout.`,
    isAcceptable: true,
  }
}

function releaseChanged(release: NamespacedName, { number, status }: Revision): Finding {
  const object = releaseId(release)
  return {
    rule: 'release-changed',
    severity: 'error',
    object,
    message: `Somebody has changed it since: its revision ${number} (${status}) is not shipstep's`,
    fix: `See \`helm history\`. To take that back too, pass ${acceptFlag('release-changed', object)}.`,
    isAcceptable: true,
  }
}
