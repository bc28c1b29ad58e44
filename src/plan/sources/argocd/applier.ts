import { type Application, syncOptionsOf } from '../../../clients/argocd/application.ts'
import { type ApplyMode, applyMode, ownSyncOptions } from '../../../clients/argocd/apply-mode.ts'
import { removalOptionOf, survivesCascade } from '../../../clients/argocd/cascade.ts'
import type { ArgoCdSettings } from '../../../clients/argocd/settings.ts'
import { isTracked, type Tracking } from '../../../clients/argocd/tracking.ts'
import { ARGO_CD_MANAGER, KUBECTL_CLIENT_SIDE, ownsLastApplied } from '../../../objects/fields/managers.ts'
import { withMetadata } from '../../../objects/helm-metadata.ts'
import { isBuiltIn, isCrd } from '../../../objects/kinds.ts'
import {
  kindKeyOf,
  type LiveObject,
  lastAppliedOf,
  type Manifest,
  type Metadata,
} from '../../../objects/object.ts'
import { listAt } from '../../../objects/value-at.ts'
import type { Applier, Leaving } from '../../diff/applier.ts'
import type { Change } from '../../diff/change.ts'
import { PLAIN_JSON, threeWayPatch } from '../../diff/client-side-patch.ts'
import type { Trial } from '../../diff/dry-run.ts'
import { patchSchemaOf } from '../../diff/patch-schemas.ts'
import type { DesiredObject, Hook, Unit } from '../../diff/unit.ts'
import { hooksOf } from './hooks.ts'

/** What Argo CD does to an Application's objects. */
export class ArgoApplier implements Applier {
  readonly manager = ARGO_CD_MANAGER
  readonly forcesConflicts = true
  readonly dropsOldApiVersions = false
  readonly mayReinstall = false
  /** With its next spec, unless it is deleted. */
  readonly application: Application
  readonly settings: ArgoCdSettings
  readonly tracking: Tracking

  constructor(application: Application, settings: ArgoCdSettings, tracking: Tracking) {
    this.application = application
    this.settings = settings
    this.tracking = tracking
  }

  reinstallsOver(): boolean {
    return false
  }

  /** With `Force=true` a replace always deletes the object first, and a client-side apply does once it is refused. */
  recreates({ id, before, desired, refusal, action }: Change): boolean {
    const options = [before, desired?.manifest].flatMap((it) => ownSyncOptions(it?.metadata.annotations))
    if (!before || !desired || !options.includes('Force=true')) return false
    const mode = this.modeOf(desired, before.metadata)
    if (refusal) return mode !== 'server-side' && ['immutable', 'leftover'].includes(refusal.reason)
    const isLeftOut = action === 'none' && syncOptionsOf(this.application).includes('ApplyOutOfSyncOnly=true')
    return mode === 'replace' && !isLeftOut && !isCrd(id) && kindKeyOf(id) !== '/Namespace'
  }

  hooksOf(unit: Unit): Hook[] {
    return hooksOf(unit)
  }

  modeOf({ manifest }: DesiredObject, live?: Metadata): ApplyMode {
    return applyMode(syncOptionsOf(this.application), manifest.metadata.annotations, live?.annotations)
  }

  isServerSide(object: DesiredObject): boolean {
    return this.modeOf(object) === 'server-side'
  }

  /** It has its tracking metadata from the render on. */
  asSent({ manifest }: DesiredObject): Manifest {
    return manifest
  }

  /** kubectl's code takes over from whoever owns last-applied, and Argo CD's own migration from kubectl. */
  absorbs({ before, desired }: Change): string[] {
    if (!desired || !this.isServerSide(desired)) return []
    const migrates = !syncOptionsOf(this.application).includes('ClientSideApplyMigration=false')
    return (before?.metadata.managedFields ?? [])
      .filter(({ operation, subresource }) => operation === 'Update' && !subresource)
      .filter((entry) => ownsLastApplied(entry) || (migrates && entry.manager === KUBECTL_CLIENT_SIDE))
      .map(({ manager }) => manager)
  }

  /** Without last-applied, whose size is for last-applied-too-long to judge, with or without a dry run. */
  async tryClientSide({ kube, resource, change, desired, apply: { manifest } }: Trial): Promise<LiveObject> {
    const { id, before } = change
    if (!before) return kube.dryRunCreate(resource, manifest)
    if (this.modeOf(desired, before.metadata) === 'replace')
      return kube.dryRunReplace(resource, before.metadata, manifest)
    const schema = isBuiltIn(id.group) ? await patchSchemaOf(kube, resource) : PLAIN_JSON
    // As in kubectl, it always has `annotations`. Otherwise the patch would take away those of others.
    const patch = threeWayPatch(lastAppliedIn(before), withMetadata(manifest, {}), before, schema)
    if (Object.keys(patch).length === 0) return before
    return kube.dryRunPatch(resource, id, patch, schema === PLAIN_JSON ? 'merge' : 'strategic')
  }

  /** Helm's keep policy counts only when the Application is deleted. */
  keeps({ id, cause, live }: Leaving): boolean {
    const { application, settings, tracking } = this
    if (cause === 'uninstalled') return survivesCascade(application, settings, id, live)
    const isItsOwn = isTracked(tracking, id, live) && listAt(live, ['ownerReferences']).length === 0
    return !isItsOwn || removalOptionOf('Prune', application, settings, live) === 'false'
  }
}

function lastAppliedIn({ metadata }: LiveObject): unknown {
  try {
    return JSON.parse(lastAppliedOf(metadata) ?? '{}')
  } catch {
    return {}
  }
}
