import { ownSyncOptions } from '../../../clients/argocd/apply-mode.ts'
import { KUBECTL } from '../../../objects/fields/managers.ts'
import type { LiveObject, Manifest, Metadata } from '../../../objects/object.ts'
import type { Applier, Leaving } from '../../diff/applier.ts'
import type { Trial } from '../../diff/dry-run.ts'
import type { DesiredObject, Hook } from '../../diff/unit.ts'

/** kubectl, Argo CD or Flux, as far as manifests alone can tell their ways. */
export class PlainApplier implements Applier {
  readonly manager = KUBECTL
  readonly forcesConflicts: boolean
  readonly dropsOldApiVersions = false
  readonly mayReinstall = false
  readonly #isServerSide: boolean

  constructor({ isServerSide = false, forcesConflicts = true } = {}) {
    this.#isServerSide = isServerSide
    this.forcesConflicts = forcesConflicts
  }

  reinstallsOver(): boolean {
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

  absorbs(): string[] {
    return []
  }

  /** It creates what is absent, which unlike an apply takes a repeated list key. */
  tryClientSide({ kube, resource, change, apply: { manifest, manager } }: Trial): Promise<LiveObject> {
    return change.before
      ? kube.apply(resource, manifest, { manager, force: true, dryRun: true })
      : kube.dryRunCreate(resource, manifest, 'Strict')
  }

  keeps({ live }: Leaving): boolean {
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
