import type { DeclaredRelease } from '../../../clients/helmfile/state.ts'
import { parseDuration } from '../../../util/units.ts'

export interface ReleaseSettings {
  serverSide: boolean
  /** Helm 4 takes over what Helm wrote client-side. It does that once, as a release changes over. */
  absorbsOwnUpdates: boolean
  forcesConflicts: boolean
  takesOwnership: boolean
  isAtomic: boolean
  createsNamespace: boolean
  runsHooks: boolean
  waits: boolean
  /** What Helm 4 is given as the value of `--wait`. */
  waitStrategy?: string
  waitsForJobs?: boolean
  timeout: string | undefined
  /** Helm 3's `--force`, which sends the whole object. */
  replaces: boolean
  reinstallsIfForbidden: boolean
  /** This Helm takes an object whose apiVersion changes for a new one, and deletes the old: the very same. */
  dropsOldApiVersions: boolean
  /** It has `installed: false`, as against being uninstalled by a rollback. */
  isUninstallAskedFor: boolean
  /** Hooks or other releases run first, and may create things that no chart shows. */
  hasPrerequisites: boolean
  helmfileHooks: DeclaredRelease['hooks']
}

export const PLAIN_SETTINGS: ReleaseSettings = {
  serverSide: false,
  absorbsOwnUpdates: false,
  forcesConflicts: false,
  takesOwnership: false,
  isAtomic: false,
  createsNamespace: false,
  runsHooks: true,
  waits: false,
  timeout: undefined,
  replaces: false,
  reinstallsIfForbidden: false,
  dropsOldApiVersions: false,
  isUninstallAskedFor: false,
  hasPrerequisites: false,
  helmfileHooks: [],
}

const HELM_TIMEOUT = '5m'

/** How long Helm waits for each thing. */
export function helmTimeoutOf({ timeout = HELM_TIMEOUT }: Pick<ReleaseSettings, 'timeout'>): number {
  // Helm takes a few spellings that shipstep's own flags do not.
  return parseDuration(/^(\d+[hms])+$/.test(timeout) ? timeout : HELM_TIMEOUT)
}

/** False for one of helmfile's hooks whose program only talks. */
export function mayWrite({ command }: DeclaredRelease['hooks'][number]): boolean {
  return !/(^|\/)(echo|printf|true|sleep|date|logger|curl|wget)$/.test(command)
}
