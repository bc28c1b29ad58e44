import { createHash } from 'node:crypto'
import type { Action, Change } from '../changes/change.ts'
import { unitOf } from '../changes/change.ts'
import type { Hook } from '../changes/unit.ts'
import { isVolatile } from '../changes/volatile.ts'
import { formatPath } from '../fields/field-path.ts'
import type { FieldPath } from '../fields/field-set.ts'
import type { ObjectId } from '../objects/object.ts'
import { isRecord, isSecret, keyOf, labelOf } from '../objects/object.ts'
import type { Release } from '../releases/release.ts'
import type { Mask } from '../secrets/secrets.ts'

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
  /** Its name differs at each render. */
  volatile?: boolean
  /** The object whose change has somebody other than Helm delete this one. */
  causedBy?: Omit<ObjectId, 'group'>
  /** Stands for the whole rendered manifest. */
  digest?: string
  fields: FieldSummary[]
}

export interface Digests {
  /** Stands for a value. */
  digest?: string
  /** In its place, stands for what is left of a value once its secrets are masked. */
  visibleDigest?: string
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
export function summarizeChanges(changes: Change[], mask: Mask, withValues: boolean): ChangeSummary[] {
  const own = changes.flatMap((change): ChangeSummary[] => {
    if (change.action === 'none') return []
    const { release, ...summary } = summarizeChange(change, mask, withValues)
    return [{ release, action: change.action, ...summary }]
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
  mask: Mask,
  withValues: boolean,
): Omit<ChangeSummary, 'action'> {
  const { id, apiVersion, uncertainty, desired, hasVolatileName } = change
  const unit = unitOf(change)
  const digestsOf = (value: unknown): Digests => (isSecret(id) ? {} : digests(value, mask))
  const fields = change.fields.map(({ path, before, after }): FieldSummary => {
    const volatile = isVolatile(change, path)
    const values = withValues && !isSecret(id) && { before: mask(before ?? null), after: mask(after ?? null) }
    return { path: printedPath(path, mask), volatile, ...(!volatile && digestsOf(after ?? null)), ...values }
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
    digest: desired && digestsOf(desired.manifest).digest,
    fields,
  }
}

export function summarizeHook(change: Change, mask: Mask, withValues: boolean): HookSummary {
  const { release, kind, namespace, name, volatile, digest, fields } = summarizeChange(
    change,
    mask,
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
export function summarizeCommands(release: Release, mask: Mask): HookSummary[] {
  return release.settings.helmfileHooks.map(({ event, command, args }) => ({
    release: labelOf(release),
    event,
    kind: 'command',
    name: mask(command),
    ...digests([command, args], mask),
  }))
}

/** Only a list item's key comes from a value. */
export function printedPath(path: FieldPath, mask: Mask): string {
  return path
    .map((element) => (element.startsWith('f:') ? formatPath([element]) : mask(formatPath([element]))))
    .join('')
}

function digests(value: unknown, mask: Mask): Digests {
  const json = canonicalJson(value)
  const visible = mask(json)
  const digest = createHash('sha256').update(visible).digest('hex').slice(0, 32)
  return visible === json ? { digest } : { visibleDigest: digest }
}

function canonicalJson(value: unknown): string {
  const sorted = (_key: string, child: unknown): unknown =>
    isRecord(child)
      ? Object.fromEntries(Object.entries(child).sort(([one], [other]) => (one < other ? -1 : 1)))
      : child
  return JSON.stringify(value, sorted)
}
