import type { Manifest } from '../../../objects/object.ts'
import type { Hook, Rendered, Unit } from '../../diff/unit.ts'

const HOOK = 'argocd.argoproj.io/hook'
// Of Helm's events, Argo CD cannot tell an install from an upgrade. It runs neither tests nor the hooks of a rollback.
const PHASES: Record<string, string> = {
  PreSync: 'pre-sync',
  Sync: 'post-sync',
  PostSync: 'post-sync',
  'pre-install': 'pre-sync',
  'pre-upgrade': 'pre-sync',
  'post-install': 'post-sync',
  'post-upgrade': 'post-sync',
}

/** Undefined for an object that Argo CD lists, and never syncs. */
export function originOf(manifest: Manifest): Rendered['origin'] | undefined {
  const { annotations = {} } = manifest.metadata
  if (annotations[HOOK]?.trim() === 'Skip') return undefined
  const isHook = HOOK in annotations || (annotations['helm.sh/hook'] ?? 'crd-install') !== 'crd-install'
  return isHook ? 'hook' : 'template'
}

export function waveOf({ metadata: { annotations = {} } }: Manifest): number {
  return Number(annotations['argocd.argoproj.io/sync-wave'] ?? annotations['helm.sh/hook-weight']) || 0
}

/** The hooks that a sync starts. One of the phase Sync runs among the objects, and counts as coming after them. */
export function hooksOf({ objects }: Unit): Hook[] {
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

/** Argo CD's own annotation wins. */
function phasesOf(manifest: Manifest): (string | undefined)[] {
  const own = listIn(manifest, HOOK)
  return (own.length > 0 ? own : listIn(manifest, 'helm.sh/hook')).map((name) => PHASES[name])
}

function deletePoliciesOf(manifest: Manifest): string[] {
  return ['argocd.argoproj.io', 'helm.sh']
    .flatMap((prefix) => listIn(manifest, `${prefix}/hook-delete-policy`))
    .map((policy) => policy.replaceAll('-', '').toLowerCase())
}

function listIn({ metadata }: Manifest, annotation: string): string[] {
  return (metadata.annotations?.[annotation] ?? '')
    .split(',')
    .map((word) => word.trim())
    .filter(Boolean)
}
