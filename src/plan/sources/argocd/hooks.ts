import type { Manifest } from '../../../objects/object.ts'
import type { Hook, Rendered, Unit } from '../../model/unit.ts'

const HOOK = 'argocd.argoproj.io/hook'
// Argo CD's phase for each hook annotation. It does not tell an install from an upgrade, and runs neither test nor
// rollback hooks.
const PHASES: Record<string, string> = {
  PreSync: 'pre-sync',
  Sync: 'post-sync',
  PostSync: 'post-sync',
  'pre-install': 'pre-sync',
  'pre-upgrade': 'pre-sync',
  'post-install': 'post-sync',
  'post-upgrade': 'post-sync',
}

/**
 * Classifies a manifest as a hook or a template. One with the hook `Skip`, which Argo CD lists but never syncs, gives
 * undefined.
 */
export function classifyManifest(manifest: Manifest): Rendered['origin'] | undefined {
  const { annotations = {} } = manifest.metadata
  if (annotations[HOOK]?.trim() === 'Skip') return undefined
  const isHook = HOOK in annotations || (annotations['helm.sh/hook'] ?? 'crd-install') !== 'crd-install'
  return isHook ? 'hook' : 'template'
}

export function waveOf({ metadata: { annotations = {} } }: Manifest): number {
  return Number(annotations['argocd.argoproj.io/sync-wave'] ?? annotations['helm.sh/hook-weight']) || 0
}

/**
 * Returns the hooks that a sync starts. A hook of the phase Sync runs among the objects, and is treated as running
 * after them.
 */
export function argoCdHooks({ objects }: Unit): Hook[] {
  const hooks = objects.filter(({ origin }) => origin === 'hook')
  return ['pre-sync', 'post-sync'].flatMap((event) =>
    hooks
      .filter(({ manifest }) => phasesOf(manifest).includes(event))
      .map((hook) => {
        const policies = deletePoliciesOf(hook.manifest)
        return {
          ...hook,
          event,
          runsLast: phasesOf(hook.manifest).includes('post-sync'),
          isDeletedBefore: policies.length === 0 || policies.includes('beforehookcreation'),
          isDeletedAfter: policies.includes('hooksucceeded'),
        }
      }),
  )
}

/** Returns a hook's phases. Argo CD's annotation takes precedence over Helm's. */
function phasesOf(manifest: Manifest): (string | undefined)[] {
  const own = annotationList(manifest, HOOK)
  return (own.length > 0 ? own : annotationList(manifest, 'helm.sh/hook')).map((name) => PHASES[name])
}

function deletePoliciesOf(manifest: Manifest): string[] {
  return ['argocd.argoproj.io', 'helm.sh']
    .flatMap((prefix) => annotationList(manifest, `${prefix}/hook-delete-policy`))
    .map((policy) => policy.replaceAll('-', '').toLowerCase())
}

function annotationList({ metadata }: Manifest, annotation: string): string[] {
  return (metadata.annotations?.[annotation] ?? '')
    .split(',')
    .map((word) => word.trim())
    .filter(Boolean)
}
