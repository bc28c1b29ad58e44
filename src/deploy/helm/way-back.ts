import pLimit from 'p-limit'
import { listRevisions, recordStorage } from '../../clients/helm/records.ts'
import { isNeededBy } from '../../clients/helmfile/state.ts'
import { encodeHelmOwner, isOwnedByRelease } from '../../objects/helm-metadata.ts'
import { isSecretOrConfigMap } from '../../objects/kinds.ts'
import { keyOf, namespacedName } from '../../objects/object.ts'
import { isValuePath } from '../../plan/diff/data-values.ts'
import { isNewToItsUnit } from '../../plan/diff/pair.ts'
import { isDeleted } from '../../plan/model/change.ts'
import type { Plan } from '../../plan/plan.ts'
import { describeEdits, handEditsLostBy } from '../../plan/sources/helm/hand-edits.ts'
import { type Release, releasesIn } from '../../plan/sources/helm/release.ts'
import { isSecretLookup } from '../../plan/sources/helm/render/inputs.ts'
import { readIsAsLeft } from '../../plan/sources/helm/rollback/revisions.ts'
import { hookMayWrite } from '../../plan/sources/helm/settings.ts'
import { lastDeployOf, releaseOf, touchedReleases } from '../../state/ledger/deploy.ts'
import type { EventOf, PlannedRelease } from '../../state/ledger/events.ts'
import type { Ledger } from '../../state/ledger/format.ts'
import { presentDeploy } from '../../state/ledger/history.ts'
import type { SecretSources } from '../../state/ledger/secret-sources.ts'
import { saveRecord } from '../../state/saved-records.ts'
import type { Session } from '../../state/session.ts'
import { withPrerequisitesFirst } from '../../util/lists.ts'
import type { RunContext } from '../context.ts'

// The ledger cuts each overwritten edit to this length.
const EDIT_LENGTH = 500

/** Gathers all that the ledger must know of a plan before Helm starts. */
export async function readWayBack(
  { kube, env, readConcurrency }: Session,
  ledger: Ledger,
  plan: Plan,
): Promise<EventOf<'sync-planned'>> {
  const present = presentDeploy(ledger)
  const releases = await pLimit(readConcurrency).map(
    inOrderOfUninstalls(releasesIn(plan)),
    async (release) => {
      const deploy = lastDeployOf(ledger.deploys, release)
      const entry = releaseOf(deploy, release)
      const isAsLeft = deploy && entry ? await readIsAsLeft(deploy, entry, release.history) : false
      // The revisions that an uninstall has kept must not be taken for those that somebody makes during this run.
      const latest = release.history?.latest ?? (await listRevisions(kube, recordStorage(env), release))[0]
      return { ...plannedRelease(release), seen: latest?.number ?? 0, isAsLeft }
    },
  )
  const secretSources = plan.releases.map((release): [string, SecretSources] => [
    namespacedName(release),
    { places: release.secretPaths ?? '', lookups: release.lookups?.filter(isSecretLookup) },
  ])
  return {
    type: 'sync-planned',
    releases,
    facts: factsOf(plan, present ? touchedReleases(present) : []),
    secretSources,
  }
}

/**
 * Saves the revision that a rollback leads to, since an uninstall deletes all of Helm's records. The copy names its run, so
 * the next run finds it even if this one is killed before it writes the ledger.
 */
export async function saveWayBack(
  { session: { kube, access }, journal, work }: RunContext,
  release: Release,
): Promise<void> {
  const before = releaseOf(journal.deploy, release)?.before
  const revision = release.history?.revisions.find(({ record }) => record.uid === before?.uid)
  if (!revision || work.undoes || access.mode !== 'write') return
  journal.note(await saveRecord(kube, release, revision, access.runId))
}

/** Puts each uninstalled release after those that need it, so that a rollback, which goes backwards, installs it first. */
function inOrderOfUninstalls(releases: Release[]): Release[] {
  const leaving = releases.filter(({ action }) => action === 'uninstall')
  const needs = ({ declaration: one }: Release, { declaration: other }: Release): boolean =>
    one !== undefined && other !== undefined && isNeededBy(other, one)
  const ordered = withPrerequisitesFirst(leaving, needs).reverse()
  return releases.map((it) => ordered[leaving.indexOf(it)] ?? it)
}

function factsOf(plan: Plan, touched: string[]): EventOf<'sync-planned'>['facts'] {
  const { remedies } = plan
  const adopted = plan.changes.filter(isNewToItsUnit).flatMap(({ id, before, desired }) => {
    if (!before || !desired) return []
    // An object that an earlier attempt of this deploy created is not adopted.
    if (touched.includes(namespacedName(desired.unit)) && isOwnedByRelease(before.metadata, desired.unit))
      return []
    return [[keyOf(id), encodeHelmOwner(before.metadata)] as const]
  })
  const recreated = remedies
    .filter((remedy) => remedy.do === 'recreate')
    .map(({ subject }) => keyOf(subject.id))
  // Edits to the values of Secrets and ConfigMaps are left out, since a rollback restores those from their copies.
  const overwritten = plan.changes
    .flatMap((change) =>
      describeEdits(
        change.id,
        handEditsLostBy(change).filter(({ path }) => !isValuePath(change.id, path)),
      ),
    )
    .map((line) => (line.length > EDIT_LENGTH ? `${line.slice(0, EDIT_LENGTH)}...` : line))
  const crds = plan.changes.filter(
    ({ action, desired }) => action !== 'none' && desired?.origin === 'crds',
  ).length
  const accepted = plan.findings.flatMap(({ rule, severity, cover, object }) =>
    rule === 'deletes-data' && severity === 'error' && cover?.remedy === 'accept' && object
      ? keyOf(object)
      : [],
  )
  const deletedData = plan.changes
    .filter((it) => isDeleted(it) && accepted.includes(keyOf(it.id)) && !isSecretOrConfigMap(it.id))
    .map(({ id, before }) => [keyOf(id), before?.metadata.uid ?? ''] as const)
  return {
    adopted: Object.fromEntries(adopted),
    recreated,
    overwritten,
    crds,
    deletedData: Object.fromEntries(deletedData),
  }
}

function plannedRelease({
  name,
  namespace,
  settings,
  history,
  action,
  isUnchanged = false,
}: Release): Omit<PlannedRelease, 'seen' | 'isAsLeft'> {
  const { runsHooks, waits, waitStrategy, waitsForJobs, timeout, helmfileHooks: hooks } = settings
  return {
    name,
    namespace,
    ...{ runsHooks, waits, waitStrategy, waitsForJobs, timeout },
    before: history ? { number: history.current.number, uid: history.current.record.uid } : null,
    isUnchanged,
    mayUninstall: action === 'uninstall' || settings.reinstallsIfForbidden || undefined,
    hasPreHooks: hooks.some((hook) => hook.event.startsWith('pre') && hookMayWrite(hook)) || undefined,
    hasPostHooks: (action !== 'uninstall' && hooks.some(({ event }) => event === 'postsync')) || undefined,
  }
}
