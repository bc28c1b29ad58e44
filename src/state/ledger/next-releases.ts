// What the events about releases do to the ledger.

import { namespacedName } from '../../objects/object.ts'
import { union, without } from '../../util/lists.ts'
import type { Baseline } from './baselines.ts'
import {
  type Deploy,
  type DeployedRelease,
  isOwnRevision,
  isTouched,
  isUpgrade,
  lastDeployOf,
  releaseOf,
  touchedReleases,
} from './deploy.ts'
import type { EventOf, PlannedRelease, SeenRevision } from './events.ts'
import type { Ledger } from './format.ts'
import { openUpgrade, presentDeploy } from './history.ts'
import { withSecretSources } from './secret-sources.ts'
import { preKey } from './task-key.ts'

const LOSSES_NAMED = 50
const ADOPTED_BYTES = 1024 ** 2

export function withPresent(ledger: Ledger, change: (deploy: Deploy) => Partial<Deploy>): Ledger {
  const present = presentDeploy(ledger)
  return { ...ledger, deploys: ledger.deploys.map((it) => (it === present ? { ...it, ...change(it) } : it)) }
}

/** Notes the way back of all the releases at once, so that none has to write to the ledger when its turn comes. */
export function withSyncPlanned(
  ledger: Ledger,
  { releases, facts, secretSources }: EventOf<'sync-planned'>,
): Ledger {
  const noted = { ...ledger, secretSources: withSecretSources(ledger.secretSources, secretSources) }
  return withPresent(noted, (present) => {
    const earlier = ledger.deploys.filter((it) => it !== present)
    const ways = releases.map((planned) => wayBackOf(planned, present, earlier))
    const entries = new Map(
      [...present.releases, ...ways.map(({ entry }) => entry)].map((it) => [namespacedName(it), it]),
    )
    const owed = new Map(ways.flatMap(({ owed }) => (owed ? [[owed.release, owed]] : [])))
    const inherited = union(ways.flatMap(({ from }) => from ?? []))
    const inheritors = new Set(ways.flatMap(({ from, entry }) => (from ? namespacedName(entry) : [])))
    return {
      ...mergeFacts([...inherited, present, facts]),
      releases: [...entries.values()],
      baselines: present.baselines.map((it) => {
        const older = owed.get(it.release)
        return older ? { ...older, leaving: union(older.leaving, it.leaving) } : it
      }),
      copies: union(
        inherited.flatMap(({ copies }) => copies.filter(({ release }) => inheritors.has(release))),
        present.copies,
      ),
    }
  })
}

interface WayBack {
  entry: DeployedRelease
  /** The earlier deploy whose way back the release inherits. */
  from?: Deploy
  /** The baseline of an earlier verification that has failed or never finished, and now judges this change. */
  owed?: Baseline
}

function wayBackOf(
  { isAsLeft, isUnchanged, ...planned }: PlannedRelease,
  present: Deploy,
  earlier: Deploy[],
): WayBack {
  const label = namespacedName(planned)
  const baselineIn = (deploy: Deploy | undefined): Baseline | undefined =>
    deploy?.baselines.find((it) => it.release === label)
  const entry: DeployedRelease = { ...planned, stage: 'planned' }
  const own = releaseOf(present, planned)
  if (own && isContinued(own, planned.before, isAsLeft))
    return { entry: continued(own, entry, isUpgrade(present) && !isUnchanged) }

  const owed = isUnchanged ? undefined : earlier.map(baselineIn).find((it) => it?.isOwed)
  const installed = present.installed[label]
  // Something that shipstep did not see has uninstalled it, so the release is not new, and there is no way back.
  if (!planned.before && installed)
    return { entry: { ...entry, before: { number: installed, uid: '' } }, owed }

  const from = isAsLeft && !isUnchanged ? lastDeployOf(earlier, planned) : undefined
  const left = releaseOf(from, planned)
  const { worst } = baselineIn(present) ?? {}
  // The way back is inherited only within one version, since a rollback of this deploy undoes no upgrade.
  if (
    left &&
    from?.from === present.from &&
    mayBeInherited(left, from) &&
    isLeftBroken(left, worst, baselineIn(from))
  )
    return { entry: { ...entry, ...(left.lastGood ? { before: left.lastGood } : wayOf(left)) }, from, owed }
  const isFailing = worst === 'failed' && planned.before?.number === planned.seen
  return { entry: { ...entry, wasUnhealthy: isFailing || left?.fault === 'unhealthy' || undefined }, owed }
}

/** A new release may be the successor of one that its deploy has uninstalled. Uninstalling it alone would then leave neither. */
function mayBeInherited({ before, after, lastGood }: DeployedRelease, { releases }: Deploy): boolean {
  const isSuccessor = !before && !lastGood && releases.some((it) => it.before && it.after === null)
  return Boolean(after) && !isSuccessor
}

/** A release starts anew if somebody has changed it since the last attempt. One that is gone keeps its saved record. */
function isContinued(own: DeployedRelease, now: DeployedRelease['before'], isAsLeft: boolean): boolean {
  return isTouched(own) && (isAsLeft || (own.savedRecord !== undefined && !now))
}

/** A retry keeps the way back. Only within an upgrade may it deploy other content than the attempt before. */
function continued(own: DeployedRelease, planned: DeployedRelease, isNewContent: boolean): DeployedRelease {
  const { after, fault, lastGood } = own
  return { ...planned, ...wayOf(own), after, fault, lastGood: (isNewContent && !fault && after) || lastGood }
}

function wayOf({
  before,
  wasUnhealthy,
  savedRecord,
}: DeployedRelease): Pick<DeployedRelease, 'before' | 'wasUnhealthy' | 'savedRecord'> {
  return { before, wasUnhealthy, savedRecord }
}

/**
 * Whether a deploy has left a release broken, and it still is. If its verification never finished, a rollout that is
 * merely under way does not count, nor does a release that was unhealthy before.
 */
function isLeftBroken(
  { fault }: DeployedRelease,
  worstNow: Baseline['worst'],
  baseline: Baseline | undefined,
): boolean {
  if (fault) return fault !== 'unhealthy' || worstNow !== undefined
  return worstNow === 'failed' && baseline?.isOwed === true && !baseline.worst
}

/** Merges what several syncs have done, the oldest first. */
function mergeFacts(all: EventOf<'sync-planned'>['facts'][]): Partial<Deploy> {
  const adopted = Object.fromEntries(all.toReversed().flatMap((it) => Object.entries(it.adopted)))
  return {
    ...(JSON.stringify(adopted).length <= ADOPTED_BYTES
      ? { adopted }
      : { obstacle: 'it adopted more objects than the ledger can list, and a rollback would delete them' }),
    recreated: union(...all.map((it) => it.recreated)),
    overwritten: union(...all.map((it) => it.overwritten)).slice(0, LOSSES_NAMED),
    deletedData: Object.fromEntries(
      all.flatMap((it) => Object.entries(it.deletedData)).slice(0, LOSSES_NAMED),
    ),
    crds: Math.max(...all.map((it) => it.crds)),
  }
}

export function withReleaseStarted(ledger: Ledger, { release, by }: EventOf<'release-started'>): Ledger {
  return withPresent(ledger, (deploy) => {
    const entry = releaseOf(deploy, release)
    const started = (it: DeployedRelease): DeployedRelease =>
      by === 'helm' ? { ...it, stage: 'started' } : { ...it, after: isTouched(it) ? it.after : it.before }
    return { releases: deploy.releases.map((it) => (it === entry ? started(it) : it)) }
  })
}

/** Learns from Helm's records what has become of a release, for whichever deploy may have touched it. */
export function withReleaseSeen(ledger: Ledger, { release, revisions }: EventOf<'release-seen'>): Ledger {
  const label = namespacedName(release)
  const uid = revisions[0]?.uid ?? ''
  // A release counts as synced only while the upgrade's revision is the newest.
  const corrected = (ledger.partial?.synced[label] ?? uid) === uid ? ledger : withoutSynced(ledger, [label])
  return ledger.deploys.reduce((next, deploy) => {
    const entry = releaseOf(deploy, release)
    return entry?.stage || entry?.fault === 'pending' ? withEntrySeen(next, deploy, entry, revisions) : next
  }, corrected)
}

function withEntrySeen(
  ledger: Ledger,
  deploy: Deploy,
  entry: DeployedRelease,
  revisions: SeenRevision[],
): Ledger {
  const [label, now] = [namespacedName(entry), entryAfter(deploy, entry, revisions)]
  const isNew = now.after?.uid !== entry.after?.uid || isTouched(now) !== isTouched(entry)
  const maker = revisions.find(({ uid }) => uid === now.after?.uid)?.runId ?? deploy.runs.at(-1) ?? ''
  const updated = {
    ...deploy,
    changedBy: union(deploy.changedBy, isNew ? [maker] : []),
    releases: deploy.releases.map((it) => (it === entry ? now : it)),
  }
  // Nothing tells shipstep when a `postsync` hook has run, until helmfile ends.
  const owesHooks = isNew && entry.hasPostHooks && deploy.runs.includes(maker)
  const next = {
    ...ledger,
    deploys: ledger.deploys.map((it) => (it === deploy ? updated : it)),
    owedHooks: owesHooks ? union(ledger.owedHooks, [label]) : ledger.owedHooks,
  }
  const isSynced =
    isNew && !now.fault && now.after?.uid === revisions[0]?.uid && deploy === openUpgrade(ledger)
  return isSynced ? withSynced(next, { [label]: now.after?.uid ?? '' }) : next
}

function entryAfter(deploy: Deploy, entry: DeployedRelease, revisions: SeenRevision[]): DeployedRelease {
  const settled = { ...entry, stage: undefined, isInFlight: undefined }
  const [latest] = revisions
  if (!latest)
    return isTouched(entry) || entry.mayUninstall ? { ...settled, after: null, fault: undefined } : settled
  if (entry.mayUninstall && latest.status === 'uninstalling')
    return { ...settled, after: idOf(latest), fault: 'pending' }
  const own = revisions.find((it) => isOwnRevision(deploy, entry, it))
  if (!own) return { ...settled, fault: undefined }
  // A revision that somebody has made between the plan and Helm's turn is the one to go back to.
  const foreign = revisions.find(
    (it) =>
      it.number > entry.seen && it.number < own.number && !faultOf(it) && !isOwnRevision(deploy, entry, it),
  )
  const fault =
    faultOf(own) ?? (own.uid === entry.after?.uid && entry.fault === 'unhealthy' ? entry.fault : undefined)
  return {
    ...settled,
    before: foreign ? idOf(foreign) : entry.before,
    after: idOf(own),
    seen: own.number,
    fault,
  }
}

function idOf({ number, uid }: SeenRevision): DeployedRelease['before'] {
  return { number, uid }
}

function faultOf({ status }: SeenRevision): DeployedRelease['fault'] {
  if (status === 'deployed' || status === 'superseded') return undefined
  return status.startsWith('pending-') ? 'pending' : 'failed'
}

/** Counts releases as synced for the present upgrade, unless it still has `pre` steps to do. */
export function withSynced(ledger: Ledger, revisions: Record<string, string>): Ledger {
  const { partial, completed } = ledger
  if (!partial || !completed.includes(preKey(partial.to))) return ledger
  const remaining = without(partial.remaining, Object.keys(revisions))
  return { ...ledger, partial: { ...partial, synced: { ...partial.synced, ...revisions }, remaining } }
}

function withoutSynced(ledger: Ledger, releases: string[]): Ledger {
  const { partial } = ledger
  if (!partial) return ledger
  const synced = Object.fromEntries(Object.entries(partial.synced).filter(([it]) => !releases.includes(it)))
  const remaining = union(
    partial.remaining,
    releases.filter((it) => it in partial.synced),
  )
  return { ...ledger, partial: { ...partial, synced, remaining } }
}

/** A verdict settles the present deploy's baselines if it passed, and any earlier deploy's for what it found healthy. */
export function withVerdict(
  ledger: Ledger,
  { hasPassed, releases, failing, damaged }: EventOf<'verified'>,
): Ledger {
  const present = presentDeploy(ledger)
  const healthy = new Set(without(releases, damaged))
  const replaced = new Set(hasPassed && present ? touchedReleases(present) : [])
  const judge = (deploy: Deploy): Deploy => {
    const isSettled = ({ release }: Baseline): boolean =>
      deploy === present
        ? hasPassed && releases.includes(release)
        : healthy.has(release) || replaced.has(release)
    const isAtFault = (label: string): boolean => deploy === present && failing.includes(label)
    const withFault = (entry: DeployedRelease): DeployedRelease => {
      const label = namespacedName(entry)
      if (!entry.fault && entry.after && isAtFault(label)) return { ...entry, fault: 'unhealthy' }
      return entry.fault === 'unhealthy' && healthy.has(label) ? { ...entry, fault: undefined } : entry
    }
    return {
      ...deploy,
      baselines: deploy.baselines.filter((it) => !isSettled(it)),
      releases: deploy.releases.map(withFault),
    }
  }
  return withoutSynced({ ...ledger, deploys: ledger.deploys.map(judge) }, failing)
}
