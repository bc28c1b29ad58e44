import type { IgnoredValue } from '../../../clients/helm/chart-values.ts'
import type { ChartId, RecordSize } from '../../../clients/helm/record-format.ts'
import type { ReleaseHistory } from '../../../clients/helm/records.ts'
import type { DeclaredRelease } from '../../../clients/helmfile/state.ts'
import type { Discovery } from '../../../clients/kube/discovery.ts'
import { isBuiltIn } from '../../../objects/kinds.ts'
import { idOf, type NamespacedName } from '../../../objects/object.ts'
import type { SecretPaths } from '../../../objects/secrets/secret-paths.ts'
import { templatePathOf } from '../../../objects/workload.ts'
import { type DesiredState, type Draft, placed, type Rendered, type Unit } from '../../diff/unit.ts'
import { HelmApplier } from './applier.ts'
import type { ForeignCrd } from './foreign-crds.ts'
import type { Render } from './render/output.ts'
import { mayWrite, PLAIN_SETTINGS, type ReleaseSettings } from './settings.ts'

/** A Helm release, as a unit. */
export interface Release extends Unit {
  /** Its entry in the helmfile. Two files may each have one for the same release. */
  declaration?: DeclaredRelease
  chart?: ChartId
  previousChart?: ChartId
  ignoredValues?: IgnoredValue[]
  /** Where its values are secret. */
  secretPlaces?: SecretPaths
  history: ReleaseHistory | undefined
  /** The copies in its `crds/` that are left out of `objects`. */
  foreignCrds?: ForeignCrd[]
  settings: ReleaseSettings
  recordSize?: RecordSize
  /** What a proof of its render is made from. */
  render?: Pick<Render, 'inputs' | 'substance' | 'crdFiles' | 'lookups'>
  /** Its newest revision is deployed, and a new one would have the same objects and hooks. */
  rendersAsDeployed?: boolean
  /** There is no reason to sync it, though `sync` and `up` do so all the same. */
  isUnchanged?: boolean
  /** Those of helmfile's hooks that would run if it were synced. Undefined unless it is skipped. */
  skipped?: { helmfileHooks: DeclaredRelease['hooks'] }
}

/** A deployed release that its helmfile no longer has. */
export interface LeftBehind extends NamespacedName {
  /** The first install that seems to take its place. */
  movedTo?: NamespacedName
}

export type ReleaseDraft = Omit<Draft<Release>, 'applier' | 'needs' | 'createsNamespace' | 'mayBeGiven'>

export function releasesFrom(discovery: Discovery, drafts: ReleaseDraft[]): Release[] {
  return placed<Release>(discovery, drafts.map(releaseDraft))
}

export function releaseDraft(draft: ReleaseDraft): Draft<Release> {
  const { action, settings, objects, unrendered } = draft
  const commands = settings.helmfileHooks.filter(mayWrite)
  const hasEarlyCommand = commands.some(({ event }) => event.startsWith('pre'))
  return {
    ...draft,
    applier: new HelmApplier(settings),
    needs: [],
    createsNamespace: action === 'install' && settings.createsNamespace,
    mayBeGiven: hasEarlyCommand ? ['kinds', 'namespaces'] : settings.hasPrerequisites ? ['namespaces'] : [],
    mayBringKinds: commands.length > 0 || unrendered !== undefined || objects.some(startsProgram),
  }
}

/** A workload or a Job may be an operator, and a custom resource may have one install more. */
function startsProgram({ manifest }: Rendered): boolean {
  const id = idOf(manifest)
  return !isBuiltIn(id.group) || id.kind === 'APIService' || templatePathOf(id) !== undefined
}

/** A release that this run does not touch. */
export function bystander({ name, namespace }: NamespacedName): Release {
  const nothing = { objects: [], previous: [], previousCrds: [], previousHooks: [], history: undefined }
  const draft = releaseDraft({ name, namespace, action: 'upgrade', settings: PLAIN_SETTINGS, ...nothing })
  return { ...draft, objects: [], hooks: [] }
}

export function isRelease(unit: Unit | undefined): unit is Release {
  return unit?.applier instanceof HelmApplier
}

export function isSkipped(unit: Unit | undefined): boolean {
  return isRelease(unit) && unit.skipped !== undefined
}

export function releasesIn({ units }: Pick<DesiredState, 'units'>): Release[] {
  return units.filter(isRelease)
}

/** Another sort of unit has none of Helm's features on. */
export function settingsOf(unit: Unit | undefined): ReleaseSettings {
  return isRelease(unit) ? unit.settings : PLAIN_SETTINGS
}

/** Helm upgrades from the last deployed revision, or else from one that has failed or been superseded. */
export function isStuck(history: ReleaseHistory | undefined): boolean {
  if (!history) return false
  const { latest, current } = history
  return (
    latest.status.startsWith('pending-') || !['deployed', 'failed', 'superseded'].includes(current.status)
  )
}
