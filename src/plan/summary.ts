import type { Action, Change } from '../changes/change.ts'
import { isRelabelling, unitOf } from '../changes/change.ts'
import type { Hook } from '../changes/unit.ts'
import { isVolatile } from '../changes/volatile.ts'
import { formatPath } from '../fields/field-path.ts'
import type { DeclaredRelease } from '../helmfile/state.ts'
import type { ObjectId } from '../objects/object.ts'
import { isSecret, keyOf, labelOf } from '../objects/object.ts'
import type { Release } from '../releases/release.ts'
import type { Secrets } from '../secrets/secrets.ts'
import type { Digests } from './digests.ts'
import { digestsOf } from './digests.ts'

/** A change as reports and plan files have it. No Secret's value is in it, nor a digest of one. */
export interface ChangeSummary {
  /** Null for a step's write. */
  release: string | null
  action: Exclude<Action, 'none'>
  apiVersion: string
  kind: string
  namespace: string
  name: string
  certain: boolean
  reason?: string
  /** It updates nothing but the labels that name a version. */
  onlyVersionLabels?: boolean
  /** Its name differs at each render. */
  volatile?: boolean
  /** The object whose change has somebody other than Helm delete this one. */
  causedBy?: Omit<ObjectId, 'group'>
  /** A rehearsal has found it gone, though neither Helm nor a step has deleted it. */
  isSideEffect?: boolean
  /** Stands for the whole rendered manifest. */
  digest?: string
  fields: FieldSummary[]
}

/** A chart's hook is an object, and helmfile's a command with its arguments. */
export interface HookSummary
  extends Digests,
    Partial<Pick<ChangeSummary, 'namespace' | 'volatile' | 'fields'>> {
  release: string
  event: string
  kind: string
  name: string
}

/** Its digests are of the new value. */
export interface FieldSummary extends Digests {
  path: string
  volatile: boolean
  before?: unknown
  after?: unknown
}

/** The changes, and then what goes with them. */
export function summarizeChanges(changes: Change[], secrets: Secrets, withValues: boolean): ChangeSummary[] {
  const own = changes.flatMap((change): ChangeSummary[] => {
    if (change.action === 'none') return []
    const { release, ...summary } = summarizeChange(change, secrets, withValues)
    const { action, causedBy: cause } = change
    const causedBy = cause && { kind: cause.kind, namespace: cause.namespace, name: cause.name }
    return [
      {
        release,
        action,
        onlyVersionLabels: isRelabelling(change) || undefined,
        ...summary,
        ...(causedBy && { causedBy }),
      },
    ]
  })
  return [...own, ...consequences(changes)]
}

function consequences(changes: Change[]): ChangeSummary[] {
  const listed = new Set(changes.filter(({ action }) => action === 'delete').map(({ id }) => keyOf(id)))
  return changes.flatMap((change) => {
    const [release, { group, ...causedBy }] = [unitOf(change), change.id]
    return (change.casualties ?? []).flatMap(({ id, apiVersion }): ChangeSummary[] => {
      if (listed.has(keyOf(id))) return []
      listed.add(keyOf(id))
      const { kind, namespace, name } = id
      return [
        {
          release: release ? labelOf(release) : null,
          action: 'delete',
          apiVersion,
          kind,
          namespace,
          name,
          certain: true,
          causedBy,
          fields: [],
        },
      ]
    })
  })
}

export function summarizeChange(
  change: Change,
  secrets: Secrets,
  withValues: boolean,
): Omit<ChangeSummary, 'action'> {
  const { id, apiVersion, uncertainty, desired, hasVolatileName } = change
  const unit = unitOf(change)
  const { mask } = secrets
  const digests = (value: unknown): Digests => (isSecret(id) ? {} : digestsOf(value, secrets))
  const fields = change.fields.map(({ path, before, after }): FieldSummary => {
    const volatile = isVolatile(change, path)
    const values = withValues && !isSecret(id) && { before: mask(before ?? null), after: mask(after ?? null) }
    return { path: mask(formatPath(path)), volatile, ...(!volatile && digests(after ?? null)), ...values }
  })
  return {
    release: unit ? labelOf(unit) : null,
    apiVersion,
    kind: id.kind,
    namespace: id.namespace,
    name: id.name,
    certain: uncertainty === undefined,
    reason: mask(uncertainty),
    volatile: hasVolatileName,
    digest: desired && digests(desired.manifest).digest,
    fields,
  }
}

export function summarizeHook(change: Change, secrets: Secrets, withValues: boolean): HookSummary {
  const { release, kind, namespace, name, volatile, digest, fields } = summarizeChange(
    change,
    secrets,
    withValues,
  )
  return {
    release: release ?? '',
    event: (change.desired as Hook).event,
    kind,
    name,
    namespace,
    volatile,
    digest,
    fields,
  }
}

/** helmfile's own hooks around a release. */
export function summarizeCommands(
  release: Release,
  hooks: DeclaredRelease['hooks'],
  secrets: Secrets,
): HookSummary[] {
  return hooks.map(({ event, command, args }) => ({
    release: labelOf(release),
    event,
    kind: 'command',
    name: secrets.mask(command),
    ...digestsOf([command, args], secrets),
  }))
}
