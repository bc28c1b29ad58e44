// Questions about the history of deploys.

import { type NamespacedName, namespacedName, parseNamespacedName } from '../../objects/object.ts'
import { union } from '../../util/lists.ts'
import { type Deploy, hasChanged, hasRun, isOpen, isUpgrade, OLD_INTENTS, touchedReleases } from './deploy.ts'
import type { RunAim } from './events.ts'
import type { Ledger } from './format.ts'
import { type HelmfileId, isSameHelmfile } from './inventories.ts'

/** The deploy that the newest run belongs to, or rolls back. */
export function presentDeploy({ deploys, runs }: Ledger): Deploy | undefined {
  return deploys.find((deploy) => hasRun(deploy, runs[0]?.id))
}

/** The upgrade that has begun at the deployed version, and has neither finished nor been rolled back. */
export function openUpgrade({ deploys, version }: Ledger): Deploy | undefined {
  return deploys.find((it) => isOpen(it) && isUpgrade(it) && it.from === version)
}

/** The releases that the deploys after this one have touched, and not rolled back. */
export function touchedSince({ deploys }: Ledger, deploy: Deploy): Set<string> {
  const later = deploys.slice(0, deploys.indexOf(deploy)).filter(({ state }) => state !== 'rolled-back')
  return new Set(later.flatMap(touchedReleases))
}

/** The open deploys that set out to deploy exactly what this run does. */
export function deploysWithAim(ledger: Ledger, { intent, selected, isIdle }: RunAim): Deploy[] {
  const isOldMatch = (deploy: Deploy): boolean =>
    (deploy.intent === OLD_INTENTS.halfSynced || (deploy.intent === OLD_INTENTS.synced && isIdle)) &&
    touchedReleases(deploy).some((it) => selected.includes(it))
  return ledger.deploys.filter(
    (it) => isOpen(it) && !isUpgrade(it) && (isSameIntent(it.intent, intent) || isOldMatch(it)),
  )
}

/** Compares two results of `digestIntent`. */
function isSameIntent(one = '', other = ''): boolean {
  const theirs = other.split(' ').map((it) => it.split('.'))
  return (
    one !== '' &&
    one
      .split(' ')
      .every((part, index) => part.split('.').some((digest, way) => digest === theirs[index]?.[way]))
  )
}

/** Whether two deploys are of one helmfile and environment. What is not known of one goes with anything. */
export function areOfOneHelmfile({ helmfiles }: Ledger, one: Deploy, other: Deploy): boolean {
  const withInventory = ({ releases }: Deploy, id: HelmfileId): HelmfileId & { releases: string[] } => {
    const own = { ...id, releases: releases.map(namespacedName) }
    return {
      ...id,
      releases: [own, ...helmfiles.filter((it) => isSameHelmfile(it, own))].flatMap((it) => it.releases),
    }
  }
  if (one.environment && other.environment && one.environment !== other.environment) return false
  if (!one.helmfile || !other.helmfile) return true
  return isSameHelmfile(withInventory(one, one.helmfile), withInventory(other, other.helmfile))
}

/**
 * Forgets one deploy, never the present one. First goes one that changed nothing, and last one that is still the newest
 * of its helmfile, so that a busy environment does not take a quiet one's way back.
 */
export function withoutOldestDeploy(ledger: Ledger): Ledger | undefined {
  const { deploys } = ledger
  const others = deploys.filter((it) => it !== presentDeploy(ledger) && it !== openUpgrade(ledger))
  const isSuperseded = (deploy: Deploy): boolean =>
    deploys
      .slice(0, deploys.indexOf(deploy))
      .some((it) => hasChanged(it) && areOfOneHelmfile(ledger, it, deploy)) ||
    touchedReleases(deploy).every((it) => touchedSince(ledger, deploy).has(it))
  const oldest =
    others.slice(3).findLast((it) => !hasChanged(it)) ?? others.findLast(isSuperseded) ?? others.at(-1)
  return oldest && { ...ledger, deploys: deploys.filter((it) => it !== oldest) }
}

/** The uids of the revisions that shipstep's own runs have left pending. */
export function abandonedRevisions({ deploys }: Ledger): Set<string> {
  return new Set(
    deploys.flatMap(({ releases }) =>
      releases.flatMap(({ after, fault }) => (after && fault === 'pending' ? after.uid : [])),
    ),
  )
}

/** Whether all these deploys are of one helmfile and environment. */
export function areAllOfOneHelmfile(ledger: Ledger, deploys: Deploy[]): boolean {
  const first = deploys.find(({ helmfile }) => helmfile) ?? deploys.find(({ environment }) => environment)
  return !first || deploys.every((it) => it === first || areOfOneHelmfile(ledger, first, it))
}

/** The releases that may differ from what the ledger says: those that Helm was to work on, and an upgrade's synced ones. */
export function releasesToRead({ deploys, partial }: Ledger): NamespacedName[] {
  const unsure = deploys.flatMap(({ releases }) =>
    releases.filter(({ stage, fault }) => stage || fault === 'pending'),
  )
  return union(unsure.map(namespacedName), Object.keys(partial?.synced ?? {})).map(parseNamespacedName)
}

/** The namespaces in which a run that has recorded no end may have left copies that the ledger lacks. */
export function namespacesOfUnfinishedRun(ledger: Ledger): string[] {
  const { releases = [] } = (ledger.runs[0]?.status === 'running' && presentDeploy(ledger)) || {}
  return union(releases.map(({ namespace }) => namespace))
}
