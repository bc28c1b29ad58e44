export type Phase = 'pre' | 'post'
type SyncPart = 'prepare' | 'crds' | 'helmfile'

/** What a task's key says about it. The ledger and the report hold keys as text, and only this file knows their form. */
export type TaskKey =
  /** A module's step: `6.2.0/pre/id`. */
  | { kind: 'step'; version: string; phase: Phase; id: string }
  /** A part of a sync: `6.2.0/sync/helmfile`, or `sync/helmfile` on a cluster with no version. */
  | { kind: 'sync'; version: string | null; part: SyncPart }
  /** A part of a rollback: one of `ROLLBACK_KEYS`, or `rollback/release/namespace/name`. */
  | { kind: 'rollback'; part: string }
  | { kind: 'verify' }
  /** An undo, a remedy, or the mark of a finished `pre` phase. */
  | { kind: 'other' }

export const VERIFY_KEY = 'verify'
export const ROLLBACK_KEYS = {
  copies: 'rollback/copies',

  releases: 'rollback/releases',
}

export function stepKey(version: string, phase: Phase, id: string): string {
  return `${version}/${phase}/${id}`
}

export function undoKey(keyOfStep: string): string {
  return keyOfStep.replace('/', '/undo/')
}

/** The key that is completed once all `pre` steps up to this version are, even if there are none. */
export function preKey(version: string | null): string {
  return `${version}/pre`
}

/** A sync of some releases has its selectors in the key, so that it never passes for a sync of all. */
export function syncKey(version: string | null, part: SyncPart, selectors: string[] = []): string {
  const selection = part === 'helmfile' && selectors.length > 0 ? `[${selectors.join(' ')}]` : ''
  return `${version ? `${version}/` : ''}sync/${part}${selection}`
}

export function parseTaskKey(key: string): TaskKey {
  if (key === VERIFY_KEY) return { kind: 'verify' }
  const sync = /^(?:([^/]+)\/)?sync\/(prepare|crds|helmfile)/.exec(key)
  if (sync) return { kind: 'sync', version: sync[1] ?? null, part: sync[2] as SyncPart }
  const [first = '', second = '', id] = key.split('/')
  if (first === 'rollback') return { kind: 'rollback', part: second }
  if ((second === 'pre' || second === 'post') && id)
    return { kind: 'step', version: first, phase: second, id }
  return { kind: 'other' }
}

/** Returns the version that the key of a completed task starts with. */
export function versionInKey(key: string): string {
  return key.split('/')[0] ?? ''
}

export function isStepKey(key: string, phase?: Phase): boolean {
  const task = parseTaskKey(key)
  return task.kind === 'step' && (!phase || task.phase === phase)
}

export function isHelmfileKey(key: string): boolean {
  const task = parseTaskKey(key)
  return task.kind === 'sync' && task.part === 'helmfile'
}
