import type { DeclaredRelease } from '../clients/helmfile/state.ts'
import { formatPath } from '../objects/fields/field-path.ts'
import { isCrd, isSecret } from '../objects/kinds.ts'
import { keyOf, namespacedName, type ObjectId } from '../objects/object.ts'
import type { Secrets } from '../objects/secrets/secrets.ts'
import { type Action, type Change, isRelabelling, unitOf } from './diff/change.ts'
import { maskDifference } from './diff/masking.ts'
import type { Hook } from './diff/unit.ts'
import { isVolatile } from './diff/volatile.ts'
import { type Digests, digestsOf, placeIn } from './digests.ts'
import { applicationOf } from './sources/argocd/unit.ts'
import type { Release } from './sources/helm/release.ts'

/** A change as reports and plan files have it. No Secret's value is in it, nor a digest of one. */
export interface ChangeSummary {
  /** Null for a step's write, and in a plan of Applications from files. */
  release: string | null
  /** As `namespace/name`, if it is Argo CD that makes the change. `release` is then the one that sets that off. */
  application?: string
  /** Where `--application` has found it. */
  file?: string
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
  /** One of these stands for the whole rendered manifest. */
  digest?: string
  visibleDigest?: string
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

/** An object of a skipped release that is no longer as it was deployed. `before` is live, and `after` the chart's. */
export interface DriftSummary extends Pick<ChangeSummary, 'release' | 'kind' | 'namespace' | 'name'> {
  state: 'absent' | 'altered'
  fields: Pick<FieldSummary, 'path' | 'before' | 'after'>[]
}

export function summarizeDrift(drift: Change[], secrets: Secrets, withValues: boolean): DriftSummary[] {
  return drift
    .filter(({ action }) => action !== 'none')
    .map((change) => {
      const { release, kind, namespace, name, fields } = summarizeChange(change, secrets, withValues)
      const state = change.before ? 'altered' : 'absent'
      const shown = fields.map(({ path, ...it }) => ({
        path,
        ...('after' in it && { before: it.before, after: it.after }),
      }))
      return { release, kind, namespace, name, state, fields: shown }
    })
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
  return [...own, ...consequences(changes, secrets)]
}

function consequences(changes: Change[], secrets: Secrets): ChangeSummary[] {
  const listed = new Set(changes.filter(({ action }) => action === 'delete').map(({ id }) => keyOf(id)))
  return changes.flatMap((change) => {
    const { group, ...causedBy } = change.id
    return (change.casualties ?? []).flatMap(({ id, apiVersion }): ChangeSummary[] => {
      if (listed.has(keyOf(id))) return []
      listed.add(keyOf(id))
      const { kind, namespace, name } = id
      return [
        {
          ...ownerOf(change),
          action: 'delete',
          apiVersion,
          kind,
          namespace,
          name,
          ...certaintyOf({ proviso: change.proviso }, secrets),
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
  const { id, apiVersion, desired, hasVolatileName } = change
  const { mask } = secrets
  const fields = change.fields.map((field): FieldSummary => {
    const summary = { path: mask(formatPath(field.path)), volatile: isVolatile(change, field.path) }
    if (isSecret(id)) return summary
    const {
      before = null,
      after = null,
      isAfterHiddenByPlace,
    } = withValues || !isCrd(id) ? maskDifference(change, field, secrets) : {}
    const isBound = !summary.volatile && !isAfterHiddenByPlace
    return {
      ...summary,
      ...(isBound && digestsOf(field.after ?? null, secrets, placeIn(id, field.path))),
      ...(withValues && { before, after }),
    }
  })
  // A rollback's manifests have the hand edits in them, and no run is held to its plan.
  const isBound = desired && !isSecret(id) && desired.unit.action !== 'rollback'
  const { digest, visibleDigest } = isBound ? digestsOf(desired.manifest, secrets, placeIn(id)) : {}
  return {
    ...ownerOf(change),
    apiVersion,
    kind: id.kind,
    namespace: id.namespace,
    name: id.name,
    ...certaintyOf(change, secrets),
    volatile: hasVolatileName,
    digest,
    visibleDigest,
    fields,
  }
}

export function ownerOf(change: Change): Pick<ChangeSummary, 'release' | 'application' | 'file'> {
  const [application, { file }] = [applicationOf(change), change]
  const release = application ? application.release : unitOf(change)
  return {
    release: release ? namespacedName(release) : null,
    ...(application && { application: namespacedName(application) }),
    ...(file && { file }),
  }
}

function certaintyOf(
  { uncertainty, proviso }: Pick<Change, 'uncertainty' | 'proviso'>,
  { mask }: Secrets,
): Pick<ChangeSummary, 'certain' | 'reason'> {
  const reason = proviso ? `it happens only if ${proviso}` : uncertainty
  return { certain: reason === undefined, reason: mask(reason) }
}

export function summarizeHook(change: Change, secrets: Secrets, withValues: boolean): HookSummary {
  const { release, kind, namespace, name, volatile, digest, visibleDigest, fields } = summarizeChange(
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
    visibleDigest,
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
    release: namespacedName(release),
    event,
    kind: 'command',
    name: secrets.mask(command),
    ...digestsOf([command, args], secrets, ''),
  }))
}
