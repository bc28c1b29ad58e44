import { createHash } from 'node:crypto'
import type { Action, Change } from '../changes/change.ts'
import { unitOf } from '../changes/change.ts'
import { isVolatile } from '../changes/volatile.ts'
import { formatPath } from '../fields/field-path.ts'
import type { ObjectId } from '../objects/object.ts'
import { isRecord, isSecret, keyOf, labelOf } from '../objects/object.ts'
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

export interface FieldSummary {
  path: string
  volatile: boolean
  /** Stands for the new value. */
  digest?: string
  before?: unknown
  after?: unknown
}

/** The changes, and then what goes with them. */
export function summarizeChanges(changes: Change[], mask: Mask, withValues: boolean): ChangeSummary[] {
  return [...ownChanges(changes, mask, withValues), ...consequences(changes)]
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

function ownChanges(changes: Change[], mask: Mask, withValues: boolean): ChangeSummary[] {
  return changes.flatMap((change) => {
    const { id, apiVersion, action, uncertainty, desired, hasVolatileName } = change
    if (action === 'none') return []
    const release = unitOf(change)
    const digestOf = (value: unknown): string | undefined => {
      const json = canonicalJson(value)
      return isSecret(id) || mask(json) !== json
        ? undefined
        : createHash('sha256').update(json).digest('hex').slice(0, 32)
    }
    const fields = change.fields.map(({ path, before, after }): FieldSummary => {
      const volatile = isVolatile(change, path)
      const values = withValues &&
        !isSecret(id) && { before: mask(before ?? null), after: mask(after ?? null) }
      return {
        path: maskPath(formatPath(path), mask),
        volatile,
        digest: volatile ? undefined : digestOf(after ?? null),
        ...values,
      }
    })
    return {
      release: release ? labelOf(release) : null,
      action,
      apiVersion,
      kind: id.kind,
      namespace: id.namespace,
      name: id.name,
      certain: uncertainty === undefined,
      reason: mask(uncertainty),
      volatile: hasVolatileName,
      digest: desired && digestOf(desired.manifest),
      fields,
    }
  })
}

/** Only a list item's key comes from a value. */
function maskPath(path: string, mask: Mask): string {
  return path.replace(/="(?:[^"\\]|\\.)*"/g, mask)
}

function canonicalJson(value: unknown): string {
  const sorted = (_key: string, child: unknown): unknown =>
    isRecord(child)
      ? Object.fromEntries(Object.entries(child).sort(([one], [other]) => (one < other ? -1 : 1)))
      : child
  return JSON.stringify(value, sorted)
}
