import type { DeclaredRelease } from '../helmfile/state.ts'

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
