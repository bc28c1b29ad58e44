import type { IgnoredValue } from '../../../clients/helm/chart-values.ts'
import type { ChartId, RecordSize } from '../../../clients/helm/record-format.ts'
import type { ReleaseHistory } from '../../../clients/helm/records.ts'
import type { DeclaredRelease } from '../../../clients/helmfile/state.ts'
import type { Discovery } from '../../../clients/kube/discovery.ts'
import { isBuiltIn } from '../../../objects/kinds.ts'
import { idOf, type NamespacedName } from '../../../objects/object.ts'
import type { SecretPaths } from '../../../objects/secrets/secret-paths.ts'
import { templatePathOf } from '../../../objects/workload.ts'
import { type UnitDraft, unitsFromDrafts } from '../../diff/placement.ts'
import type { DesiredObject, DesiredState, Rendered, Unit } from '../../model/unit.ts'
import { HelmApplier } from './applier.ts'
import type { OutsideRevision } from './outside-revisions.ts'
import type { Render } from './render/output.ts'
import { hookMayWrite, PLAIN_SETTINGS, type ReleaseSettings } from './settings.ts'

/** A Helm release, as a unit. */
export interface Release extends Unit {
  kind: 'release'
  /** The release's entry in the helmfile. Two files may each have one for the same release. */
  declaration?: DeclaredRelease
  chart?: ChartId
  previousChart?: ChartId
  ignoredValues?: IgnoredValue[]
  /** The keys of the deployed revision's values that the next one lacks. */
  droppedValues?: string[]
  /** This is looked for only if the release renders something else than is deployed. */
  outsideRevision?: OutsideRevision
  /** The paths of the release's secret values. */
  secretPaths?: SecretPaths
  history: ReleaseHistory | undefined
  /** The copies in its `crds/` that are left out of `objects`. */
  foreignCrds?: ForeignCrd[]
  settings: ReleaseSettings
  recordSize?: RecordSize
  /** What the release's entry in the render cache, and the intent of its deploy, are made from. */
  render?: Pick<Render, 'inputs' | 'readsClock' | 'renderHash' | 'contentHash' | 'crdsHash' | 'crdFiles'>
  /** The digest of its live CRDs, if those are just as it has them. */
  crdsDigest?: string
  /** The newest revision is deployed, and a new one would have the same objects and hooks. */
  rendersAsDeployed?: boolean
  /** The release needs no sync, though `sync` and `up` sync it anyway. */
  isUnchanged?: boolean
  /** This is set if the release is skipped, and has the helmfile hooks that would have run. */
  skipped?: { helmfileHooks: DeclaredRelease['hooks'] }
}

export type ReleaseDraft = Omit<
  UnitDraft<Release>,
  'kind' | 'applier' | 'needs' | 'createsNamespace' | 'mayBeProvided'
>

/** A copy in `crds/` that is not applied, since the object is a template of another release. */
export interface ForeignCrd {
  copy: DesiredObject
  owner: NamespacedName
  differs: boolean
}

export function releasesFrom(discovery: Discovery, drafts: ReleaseDraft[]): Release[] {
  return unitsFromDrafts<Release>(discovery, drafts.map(releaseDraft))
}

export function releaseDraft(draft: ReleaseDraft): UnitDraft<Release> {
  const { action, settings, objects, renderFailure } = draft
  const commands = settings.helmfileHooks.filter(hookMayWrite)
  const hasEarlyCommand = commands.some(({ event }) => event.startsWith('pre'))
  return {
    ...draft,
    kind: 'release',
    applier: new HelmApplier(settings),
    needs: [],
    createsNamespace: action === 'install' && settings.createsNamespace,
    mayBeProvided: hasEarlyCommand
      ? ['kinds', 'namespaces']
      : settings.hasPrerequisites
        ? ['namespaces']
        : [],
    mayInstallCrds: commands.length > 0 || renderFailure !== undefined || objects.some(mayRunOperator),
  }
}

/**
 * Whether the object may run code that installs CRDs: a workload may be an operator, and a custom resource may
 * instruct one.
 */
function mayRunOperator({ manifest }: Rendered): boolean {
  const id = idOf(manifest)
  return !isBuiltIn(id.group) || id.kind === 'APIService' || templatePathOf(id) !== undefined
}

/** A release that this run does not touch. */
export function untouchedRelease({ name, namespace }: NamespacedName): Release {
  const nothing = { objects: [], previous: [], previousCrds: [], previousHooks: [], history: undefined }
  const draft = releaseDraft({ name, namespace, action: 'upgrade', settings: PLAIN_SETTINGS, ...nothing })
  return { ...draft, objects: [], hooks: [] }
}

export function isRelease(unit: Unit | undefined): unit is Release {
  return unit?.kind === 'release'
}

export function isSkipped(unit: Unit | undefined): boolean {
  return isRelease(unit) && unit.skipped !== undefined
}

export function releasesIn({ units }: Pick<DesiredState, 'units'>): Release[] {
  return units.filter(isRelease)
}

/** Returns a release's settings. Any other unit has all of Helm's features off. */
export function settingsOf(unit: Unit | undefined): ReleaseSettings {
  return isRelease(unit) ? unit.settings : PLAIN_SETTINGS
}

/** Whether Helm would refuse to upgrade the release: a revision is pending, or none is deployed, failed or superseded. */
export function isStuck(history: ReleaseHistory | undefined): boolean {
  if (!history) return false
  const { latest, current } = history
  return (
    latest.status.startsWith('pending-') || !['deployed', 'failed', 'superseded'].includes(current.status)
  )
}
