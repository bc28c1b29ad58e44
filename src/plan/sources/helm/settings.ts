import type { DeclaredRelease } from '../../../clients/helmfile/state.ts'
import { parseDuration } from '../../../util/units.ts'

export interface ReleaseSettings {
  serverSide: boolean
  /**
   * Helm 4 takes over the fields that Helm wrote client-side. It does that once, at a release's first server-side
   * upgrade.
   */
  takesOverOwnUpdates: boolean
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
  /** This Helm deletes an object when only its apiVersion changes. */
  deletesOnApiVersionChange: boolean
  /** The release has `installed: false`, as opposed to being uninstalled by a rollback. */
  isUninstallAskedFor: boolean
  /** True if the release has `needs` or helmfile hooks that run before it. Those may create objects that no chart shows. */
  hasPrerequisites: boolean
  helmfileHooks: DeclaredRelease['hooks']
}

export const PLAIN_SETTINGS: ReleaseSettings = {
  serverSide: false,
  takesOverOwnUpdates: false,
  forcesConflicts: false,
  takesOwnership: false,
  isAtomic: false,
  createsNamespace: false,
  runsHooks: true,
  waits: false,
  timeout: undefined,
  replaces: false,
  reinstallsIfForbidden: false,
  deletesOnApiVersionChange: false,
  isUninstallAskedFor: false,
  hasPrerequisites: false,
  helmfileHooks: [],
}

const HELM_TIMEOUT = '5m'

/** Returns the release's `--timeout` in milliseconds. */
export function helmTimeoutOf({ timeout = HELM_TIMEOUT }: Pick<ReleaseSettings, 'timeout'>): number {
  // Helm accepts a few spellings that `parseDuration` does not, for which the default is used.
  return parseDuration(/^(\d+[hms])+$/.test(timeout) ? timeout : HELM_TIMEOUT)
}

/** Whether a helmfile hook may write to the cluster. Programs such as `echo` and `curl` are taken not to. */
export function hookMayWrite({ command }: DeclaredRelease['hooks'][number]): boolean {
  return !/(^|\/)(echo|printf|true|sleep|date|logger|curl|wget)$/.test(command)
}
