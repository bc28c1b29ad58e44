import type { DeclaredRelease } from '../../clients/helmfile/state.ts'
import { formatPath } from '../../objects/fields/field-path.ts'
import { isCrd, isSecret } from '../../objects/kinds.ts'
import { keyOf, namespacedName, type ObjectId } from '../../objects/object.ts'
import type { Mask, Secrets } from '../../objects/secrets/secrets.ts'
import { maskDifference } from '../diff/masking.ts'
import { type ImageChange, imageChanges, restartsPods } from '../diff/rollout.ts'
import { isVolatile } from '../diff/volatile.ts'
import { type Change, doubtOf, EXACT, isRelabelling, unitOf } from '../model/change.ts'
import type { Action, Hook } from '../model/unit.ts'
import {
  applicationOf,
  type FollowedApplication,
  isApplicationUnit,
  type SourceRevision,
} from '../sources/argocd/unit.ts'
import type { Release } from '../sources/helm/release.ts'
import { type Digests, digestsOf, maskingPath } from './digests.ts'

/** A change as reports and plan files have it. No Secret's value is in it, nor a digest of one. */
export interface ChangeSummary {
  /** The release, or null for a step's write and in a plan of Applications from files. */
  release: string | null
  /** The Application as `namespace/name`, if Argo CD makes the change. `release` is then the one that triggers it. */
  application?: string
  /** The file in which `--application` found the object. */
  file?: string
  action: Exclude<Action, 'none'>
  apiVersion: string
  kind: string
  namespace: string
  name: string
  certain: boolean
  reason?: string /** The change is uncertain only because the plan is read-only. */
  isReadOnly?: true
  /** The change updates nothing but the labels that name a version. */
  onlyVersionLabels?: boolean
  /** The object's name differs at each render. */
  volatile?: boolean
  /** The object whose change has somebody other than Helm delete this one. */
  causedBy?: Omit<ObjectId, 'group'>
  /** A rehearsal found the object gone, though neither Helm nor a step deleted it. */
  isSideEffect?: boolean
  /** The digest of the whole rendered manifest, or `visibleDigest` if that holds secrets. */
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

/** One changed field. Its digests are of the new value. */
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

/** Summarizes the changes, followed by the objects that are deleted as a consequence of them. */
/** Digests are slow for large objects, and are of no use in a summary that is only printed as text. */
export function summarizeChanges(
  changes: Change[],
  secrets: Secrets,
  withValues: boolean,
  { withDigests = true } = {},
): ChangeSummary[] {
  const own = changes.flatMap((change): ChangeSummary[] => {
    if (change.action === 'none') return []
    const { release, ...summary } = summarizeChange(change, secrets, withValues, { withDigests })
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
  return [...own, ...summarizeCascade(changes, secrets)]
}

function summarizeCascade(changes: Change[], secrets: Secrets): ChangeSummary[] {
  const listed = new Set(changes.filter(({ action }) => action === 'delete').map(({ id }) => keyOf(id)))
  return changes.flatMap((change) => {
    const { group, ...causedBy } = change.id
    return (change.cascade ?? []).flatMap(({ id, apiVersion }): ChangeSummary[] => {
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
          ...certaintyOf({ onlyIf: change.onlyIf, prediction: EXACT }, secrets),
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
  { withDigests = true } = {},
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
    const isBound = withDigests && !summary.volatile && !isAfterHiddenByPlace
    return {
      ...summary,
      ...(isBound && digestsOf(field.after ?? null, secrets, maskingPath(id, field.path))),
      ...(withValues && { before, after }),
    }
  })
  // A rollback gets no digest, since its manifests hold hand edits, and no run is held to its plan.
  const isBound = withDigests && desired && !isSecret(id) && desired.unit.action !== 'rollback'
  const { digest, visibleDigest } = isBound ? digestsOf(desired.manifest, secrets, maskingPath(id)) : {}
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
  { prediction, onlyIf }: Pick<Change, 'prediction' | 'onlyIf'>,
  { mask }: Secrets,
): Pick<ChangeSummary, 'certain' | 'reason' | 'isReadOnly'> {
  const reason = onlyIf ? `it happens only if ${onlyIf}` : doubtOf(prediction)
  return {
    certain: reason === undefined,
    reason: mask(reason),
    ...(!onlyIf && prediction.basis === 'read-only' && { isReadOnly: true }),
  }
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

/** Summarizes a release's helmfile hooks. */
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

/** What a person wants to know of a release, or of an Argo CD Application, before approving it. */
export interface ReleaseSummary {
  release: string
  /** What happens to the release. It is `skip` if it is unchanged, or if the run ended before its turn. */
  action: Release['action'] | 'skip'
  /** The chart's version before and after, or null where the release is not installed. */
  fromChart: string | null
  toChart: string | null
  /** The workloads whose Pods are replaced. */
  restarts: Omit<ObjectId, 'group'>[]
  images: ImageChange[]
  /** The next three fields are present for an Application. `application` repeats `release`. */
  application?: string
  revisions?: SourceRevision[]
  hooks?: { event: string; kind: string; name: string }[]
}

export function summarizeSkipped(release: Release): ReleaseSummary {
  const chart = release.previousChart?.version ?? null
  return {
    release: namespacedName(release),
    action: 'skip',
    fromChart: chart,
    toChart: chart,
    restarts: [],
    images: [],
  }
}

export function summarizeRelease(
  release: Release | FollowedApplication,
  changes: Change[],
  mask: Mask,
): ReleaseSummary {
  const own = changes.filter((change) => unitOf(change) === release)
  return {
    release: namespacedName(release),
    action: release.action,
    fromChart: release.previousChart?.version ?? null,
    toChart: release.chart?.version ?? null,
    restarts: own
      .filter(restartsPods)
      .map(({ id: { kind, namespace, name } }) => ({ kind, namespace, name })),
    images: mask(imageChanges(own)),
    ...(isApplicationUnit(release) && {
      application: namespacedName(release),
      revisions: mask(release.revisions),
      hooks: release.hooks.map(({ event, id: { kind, name } }) => ({ event, kind, name })),
    }),
  }
}
