import { isDeepStrictEqual } from 'node:util'
import pLimit from 'p-limit'
import { deletesOnApiVersionChange, type Helm } from '../../../../clients/helm/binary.ts'
import {
  type ReleaseHistory,
  type Revision,
  type RevisionContent,
  readHistory,
  recordStorage,
} from '../../../../clients/helm/records.ts'
import type { Discovery } from '../../../../clients/kube/discovery.ts'
import { parseCrd } from '../../../../objects/crd.ts'
import { releaseId } from '../../../../objects/helm-metadata.ts'
import { isStatefulSet } from '../../../../objects/kinds.ts'
import {
  idOf,
  keyOf,
  kindKeyOf,
  type Manifest,
  type NamespacedName,
  namespacedName,
} from '../../../../objects/object.ts'
import {
  type Deploy,
  type DeployedRelease,
  isOwnRevision,
  isTouched,
} from '../../../../state/ledger/deploy.ts'
import type { SecretSourcesByRelease } from '../../../../state/ledger/secret-sources.ts'
import { readSavedRecord } from '../../../../state/saved-records.ts'
import type { Session } from '../../../../state/session.ts'
import { ShipstepError } from '../../../../util/errors.ts'
import { withPrerequisitesFirst } from '../../../../util/lists.ts'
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
  /** The objects that the releases which need nothing should have, if helmfile hooks may have deleted one. */
  exposed: { release: NamespacedName; manifest: Manifest }[]
}

type RollbackTarget = Partial<Omit<RollbackTargets, 'revisions'>> & { revision?: [string, Revision] }

/** Reads what Helm has to do to roll each release back, the last one first. */
export async function readRollbackTargets(
  session: Session,
  deploy: Deploy,
  helm: Helm,
  discovery: Discovery,
  secretSources: SecretSourcesByRelease,
): Promise<RollbackTargets> {
  const ways = await pLimit(session.readConcurrency).map(
    deploy.releases.toReversed(),
    async (entry): Promise<RollbackTarget> => {
      const history = await readHistory(session.kube, recordStorage(session.env), entry)
      if (!isTouched(entry)) return { exposed: await readExposed(entry, history?.current) }
      const { namespace, savedRecord: name } = entry
      const kept = history && revisionBefore(deploy, entry, history)
      const target = kept ?? (name ? await readSavedRecord(session.kube, { namespace, name }) : undefined)
      const since = history?.revisions.filter(({ number }) => number >= (kept?.number ?? 0)) ?? []
      await addRecordedSecrets(session, secretSources[namespacedName(entry)], [target, ...since])
      return (
        (kept && (await readNothingToDo(deploy, entry, since))) ??
        readWay(session, helm, discovery, { deploy, entry, history, target })
      )
    },
  )
  return {
    drafts: withCrdsInTime(ways.map(({ drafts = [] }) => drafts)).flat(),
    findings: ways.flatMap(({ findings = [] }) => findings),
    sets: ways.flatMap(({ sets = [] }) => sets),
    exposed: ways.flatMap(({ exposed = [] }) => exposed),
    revisions: new Map(ways.flatMap(({ revision }) => (revision ? [revision] : []))),
  }
}

/** Has a release that is installed again come before those whose objects need its CRDs. Each item is one release's drafts. */
function withCrdsInTime(releases: ReleaseDraft[][]): ReleaseDraft[][] {
  const manifestsOf = (drafts: ReleaseDraft[]): Manifest[] =>
    drafts.flatMap(({ objects }) => objects.map(({ manifest }) => manifest))
  const bringing = new Map(
    releases.map((drafts) => [drafts, definedKinds(manifestsOf(drafts.filter(({ history }) => !history)))]),
  )
  const using = new Map(
    releases.map((drafts) => [drafts, new Set(manifestsOf(drafts).map((it) => kindKeyOf(idOf(it))))]),
  )
  return withPrerequisitesFirst(
    releases,
    (one, other) => bringing.get(other)?.some((kind) => using.get(one)?.has(kind)) ?? false,
  )
}

function definedKinds(manifests: Manifest[]): string[] {
  return manifests.flatMap((it) => parseCrd(it) ?? []).map(kindKeyOf)
}

/** Finds an object whose CRD is gone and is a template of the same revision. Helm builds all objects before it applies any. */
function findUnbuildable(discovery: Discovery, templates: Manifest[]): Manifest | undefined {
  const kinds = definedKinds(templates)
  return templates.find((it) => kinds.includes(kindKeyOf(idOf(it))) && !discovery.find(it))
}

/** One release on its way back. `target` is Helm's own revision or a saved one, and undefined for an uninstall. */
interface Way {
  deploy: Deploy
  entry: DeployedRelease
  history: ReleaseHistory | undefined
  target: Revision | undefined
}

async function readWay(
  session: Session,
  helm: Helm,
  discovery: Discovery,
  { deploy, entry, history, target }: Way,
): Promise<RollbackTarget> {
  if (entry.before && !target) {
    const cause = `Helm no longer has its revision ${entry.before.number}, to which it would go back. An uninstall deletes a release's history, and historyMax shortens it`
    return { findings: [revisionMissing(entry, cause)] }
  }
  const unbuildable =
    target && !history ? findUnbuildable(discovery, (await target.content()).templates()) : undefined
  if (unbuildable) {
    const cause = `Helm cannot install its old revision again, since that has both a ${unbuildable.kind} and the CRD that it needs`
    return { findings: [revisionMissing(entry, cause)] }
  }
  return {
    drafts: await readDrafts(session, helm, entry, history, target),
    sets: await readStatefulSets(entry, target),
    revision: target && [namespacedName(entry), target],
    findings: [
      ...(history && !(await readIsAsLeft(deploy, entry, history))
        ? [releaseChanged(entry, history.latest)]
        : []),
      ...(entry.wasUnhealthy && target ? [leadsToUnhealthy(entry, target)] : []),
    ],
  }
}

/** Answers for a release that is already back, or whose content the deploy has not changed. `since` ends with the old revision. */
async function readNothingToDo(
  deploy: Deploy,
  entry: DeployedRelease,
  since: Revision[],
): Promise<RollbackTarget | undefined> {
  const [latest, old] = [since[0], since.at(-1)]
  const isBack =
    latest !== old &&
    latest?.status === 'deployed' &&
    (await latest.content()).description === `Rollback to ${old?.number}`
  if (isBack) return { sets: await readStatefulSets(entry, old) }
  const own = since.filter(({ number }) => number <= (entry.after?.number ?? Infinity))
  const isHalfUninstalled = entry.mayUninstall && entry.fault
  return !isHalfUninstalled && (await readIsUnchanged(deploy, own))
    ? { exposed: await readExposed(entry, old) }
    : undefined
}

async function readStatefulSets(
  release: NamespacedName,
  revision: Revision | undefined,
): Promise<RollbackTargets['sets']> {
  const templates = (await revision?.content())?.templates() ?? []
  return templates.filter((it) => isStatefulSet(idOf(it))).map((manifest) => ({ release, manifest }))
}

async function readExposed(
  release: DeployedRelease,
  revision: Revision | undefined,
): Promise<RollbackTargets['exposed']> {
  return release.hasPreHooks
    ? ((await revision?.content())?.templates() ?? []).map((manifest) => ({ release, manifest }))
    : []
}

/** Finds the revision that a rollback leads to among Helm's, where an earlier attempt may have put it back. */
function revisionBefore(
  { rollbacks }: Deploy,
  { before, savedRecord }: DeployedRelease,
  { revisions }: ReleaseHistory,
): Revision | undefined {
  return revisions.find(
    ({ record, number, runId = '' }) =>
      record.uid === before?.uid || (savedRecord && number === before?.number && rollbacks.includes(runId)),
  )
}

/** Whether all these revisions have one content. A remedy that has recreated one of their objects counts as a change. */
async function readIsUnchanged({ recreated }: Deploy, revisions: Revision[]): Promise<boolean> {
  const contents = await Promise.all(revisions.map(({ content }) => content()))
  return (
    new Set(contents.map(({ contentHash }) => contentHash)).size === 1 &&
    revisions.every(({ status }) => status !== 'uninstalled') &&
    !recreated.some((key) => contents[0]?.templates().some((it) => key.endsWith(`/${it.metadata.name}`)))
  )
}

/** Returns a rollback or an uninstall. For a target that Helm no longer has, it is any uninstall and then a rollback from nothing. */
async function readDrafts(
  { helmfile }: Session,
  helm: Helm,
  entry: DeployedRelease,
  history: ReleaseHistory | undefined,
  target: Revision | undefined,
): Promise<ReleaseDraft[]> {
  const draft = async (from: ReleaseHistory | undefined, to: Revision | undefined): Promise<ReleaseDraft> => {
    const [latest, wanted] = [await from?.latest.content(), await to?.content()]
    const serverSide = (latest ?? wanted)?.serverSide ?? false
    if (serverSide && helm.major < 4)
      throw new ShipstepError(
        `Release ${namespacedName(entry)} was applied server-side, which takes Helm 4`,
        'Name it with --helm-binary.',
      )
    return {
      name: entry.name,
      namespace: entry.namespace,
      action: wanted ? 'rollback' : 'uninstall',
      history: from,
      chart: wanted?.chart,
      previousChart: latest?.chart,
      objects: [
        ...asRendered(wanted?.templates() ?? [], 'template'),
        ...asRendered((wanted ?? latest)?.hooks() ?? [], 'hook'),
      ],
      previous: from ? await readManifestsSince(from, to) : [],
      previousCrds: [],
      previousHooks: latest?.hooks() ?? [],
      // A rollback hook expects an installed release, such as the ServiceAccount of its Job.
      settings: settingsFor(
        { ...entry, runsHooks: entry.runsHooks && history !== undefined },
        helm,
        serverSide,
        helmfile.forceConflicts,
      ),
    }
  }
  if (target && history?.revisions.includes(target)) return [await draft(history, target)]
  return [
    ...(history ? [await draft(history, undefined)] : []),
    ...(target ? [await draft(undefined, target)] : []),
  ]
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

/**
 * Whether a release is as the deploy has left it. It also is if shipstep has since made a revision with the same
 * content, as a sync or the rollback of a later deploy does.
 */
export async function readIsAsLeft(
  deploy: Deploy,
  entry: DeployedRelease,
  history: ReleaseHistory | undefined,
): Promise<boolean> {
  if (!history) return entry.after === null
  const { latest, revisions } = history
  // The second holds if the deploy's unfinished revision has been deleted, as the rule stuck-release advises.
  if (
    isOwnRevision(deploy, entry, { ...latest, uid: latest.record.uid }) ||
    latest.record.uid === entry.before?.uid
  )
    return true
  const left = revisions.find(({ record }) => record.uid === entry.after?.uid)
  if (!left || !['deployed', 'superseded'].includes(left.status) || !latest.runId) return false
  const [now, then] = [await latest.content(), await left.content()]
  // A sync that failed in a hook, with the same objects, has changed nothing either.
  return latest.status === 'deployed'
    ? now.contentHash === then.contentHash
    : latest.status === 'failed' && isDeepStrictEqual(now.templates(), then.templates())
}

function settingsFor(
  { runsHooks, waits, waitStrategy, waitsForJobs, timeout }: DeployedRelease,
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

function revisionMissing(release: NamespacedName, message: string): Finding {
  const object = releaseId(release)
  return {
    rule: 'revision-missing',
    severity: 'error',
    object,
    message,
    fix: `Pass ${acceptFlag('revision-missing', object)} to leave this release as it is, and afterwards sync it from the old checkout.`,
    isAcceptable: true,
  }
}

function releaseChanged(release: NamespacedName, { number, status, runId }: Revision): Finding {
  const object = releaseId(release)
  return {
    rule: 'release-changed',
    severity: 'error',
    object,
    message: runId
      ? `Run ${runId} has changed it since, with its revision ${number} (${status})`
      : `Somebody has changed it since: its revision ${number} (${status}) is not shipstep's`,
    fix: `See \`${runId ? 'shipstep status' : 'helm history'}\`. To take that back too, pass ${acceptFlag('release-changed', object)}.`,
    isAcceptable: true,
  }
}

function leadsToUnhealthy(release: NamespacedName, { number }: Revision): Finding {
  return {
    rule: 'unhealthy',
    severity: 'warning',
    object: releaseId(release),
    message: `It goes back to its revision ${number}, which was found unhealthy`,
    fix: 'To go further back, deploy an older commit.',
  }
}
