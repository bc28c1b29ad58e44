import { ownSyncOptions } from '../../../clients/argocd/apply-mode.ts'
import { KUBECTL } from '../../../objects/fields/managers.ts'
import type { LiveObject, Manifest, Metadata } from '../../../objects/object.ts'
import type { Applier, DesiredObject, DroppedObject, DryRun, Hook } from '../../model/unit.ts'

/** The behaviour of kubectl, Argo CD or Flux, as far as the manifests alone show it. */
export class PlainApplier implements Applier {
  readonly manager = KUBECTL
  readonly forcesConflicts: boolean
  readonly deletesOnApiVersionChange = false
  readonly mayReinstall = false
  readonly #isServerSide: boolean

  constructor({ isServerSide = false, forcesConflicts = true } = {}) {
    this.#isServerSide = isServerSide
    this.forcesConflicts = forcesConflicts
  }

  reinstallsAfter(): boolean {
    return false
  }

  hooksOf(): Hook[] {
    return []
  }

  isServerSide(): boolean {
    return this.#isServerSide
  }

  asSent({ manifest }: DesiredObject): Manifest {
    return manifest
  }

  takenOverManagers(): string[] {
    return []
  }

  /** An absent object is created and not applied, since only a create accepts a repeated list key, as kubectl's would. */
  dryRunClientSide({ kube, resource, change, apply: { manifest, manager } }: DryRun): Promise<LiveObject> {
    return change.before
      ? kube.apply(resource, manifest, { manager, force: true, dryRun: true })
      : kube.dryRunCreate(resource, manifest, 'Strict')
  }

  keeps({ live }: DroppedObject): boolean {
    return hasOption(live, 'Prune=false', ['prune', 'disabled'])
  }
}

export function isReplacedByForce({ metadata }: Manifest): boolean {
  return hasOption(metadata, 'Force=true', ['force', 'enabled'])
}

function hasOption(
  { annotations = {}, labels = {} }: Metadata,
  argoCd: string,
  [key, value]: [string, string],
): boolean {
  const flux = `kustomize.toolkit.fluxcd.io/${key}`
  return (
    ownSyncOptions(annotations).includes(argoCd) ||
    (annotations[flux] ?? labels[flux])?.toLowerCase() === value
  )
}
