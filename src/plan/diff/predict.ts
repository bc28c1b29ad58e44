import pLimit from 'p-limit'
import { ApiError, orApiError, withErrorSubject } from '../../clients/kube/api-error.ts'
import type { KubeClient } from '../../clients/kube/client.ts'
import type { Difference } from '../../objects/compare.ts'
import { type CrdSpec, parseCrd, schemaOf, servedVersions, shareSchemas } from '../../objects/crd.ts'
import { isAlreadyApplied } from '../../objects/fields/applied.ts'
import { fieldPath, overlaps } from '../../objects/fields/field-path.ts'
import { BEFORE_FIRST_APPLY } from '../../objects/fields/managers.ts'
import { retainedFieldsBelow } from '../../objects/fields/pruning.ts'
import { isBuiltIn, isCrd, isService, type Resource } from '../../objects/kinds.ts'
import { applyMergePatch, mergeManifests, replacingPatch, twoWayPatch } from '../../objects/merge.ts'
import {
  describeObject,
  keyOf,
  kindKeyOf,
  type LiveObject,
  type Manifest,
  namespacedName,
  versionOf,
} from '../../objects/object.ts'
import { pruneAndDefault } from '../../objects/schema.ts'
import type { Repairs } from '../../repair/results.ts'
import type { Session } from '../../state/session.ts'
import { lazy } from '../../util/lazy.ts'
import {
  type Change,
  changeBetween,
  estimated,
  newChange,
  type Prediction,
  withDoubt,
} from '../model/change.ts'
import {
  asSent,
  createdNamespaces,
  type DesiredObject,
  type DesiredState,
  type DryRun,
  isServerSide,
  objectsOf,
  renderedNamespace,
} from '../model/unit.ts'
import { readAdmissionTest } from './admission.ts'
import { dryRunServerSide, withPruning } from './dry-run.ts'
import { isUnchangedCrd, predictWithoutDryRun } from './known-outcome.ts'
import { withoutNormalization } from './normalization.ts'
import { diagnoseRefusal, invalidFields, isInconclusive, isRejection } from './refusal.ts'

const OUT_OF_RANGE = /failed to allocate IP|provided port is not in the valid range/

interface Predictor {
  kube: KubeClient
  state: DesiredState
  /** The hand-overs that come first, by object: whom each replaces, and the fields that it keeps. */
  handOvers: Map<string, { from: string[]; kept: string[] }>
  /** The kinds whose CRD this run adds or changes. */
  redefined: Map<string, CrdSpec>
  /** Earlier predictions, by object. */
  settled: Map<string, Change>
  /** Reads a test of whether admission may alter or refuse an update of a kind. */
  admission: () => Promise<(resource: Resource) => boolean>
}

/** Gives each applied object its state afterwards, as the API server answers a dry run. */
export async function predictAll(
  { kube, concurrency, readConcurrency }: Session,
  state: DesiredState,
  changes: Change[],
  repairs: Repairs,
  { settled, preceding }: Record<'settled' | 'preceding', Change[]>,
): Promise<Change[]> {
  const predictor: Predictor = {
    kube,
    state,
    handOvers: new Map(
      repairs.objects.map((repair) => [
        keyOf(repair),
        { from: repair.from, kept: repairs.atRisk === 'prune' ? [] : repair.atRisk },
      ]),
    ),
    redefined: new Map(preceding.flatMap(changedCrdEntry)),
    settled: new Map(settled.map((change) => [keyOf(change.id), change])),
    admission: lazy(() => readAdmissionTest(kube, state.discovery)),
  }
  const predicted = new Map<Change, Change>()
  // CRDs go first, so that custom resources are not judged by a schema that this run replaces.
  for (const isTheirTurn of [true, false]) {
    // The dry run of a CRD is bound by the server, and not by round trips.
    await pLimit(isTheirTurn ? concurrency : readConcurrency).map(changes, async (change) => {
      if (!change.desired || isCrd(change.id) !== isTheirTurn) return
      const result = await withErrorSubject(
        `The dry run of ${describeObject(change.id)}`,
        predict(predictor, change, change.desired),
      )
      for (const entry of changedCrdEntry(result)) predictor.redefined.set(...entry)
      if (isTheirTurn) {
        shareSchemas(result.before, change.previous)
        shareSchemas(result.after, change.desired.manifest)
      }
      predicted.set(change, result)
    })
  }
  return changes.map((change) => predicted.get(change) ?? change)
}

function changedCrdEntry({ desired, fields }: Change): [kind: string, CrdSpec][] {
  const definition = parseCrd(desired?.manifest)
  return definition && fields.some(({ path }) => overlaps(path, fieldPath('spec')))
    ? [[kindKeyOf(definition), definition]]
    : []
}

/** The change as the manifests alone have it. */
export function predictFromManifests(change: Change, prediction = change.prediction): Change {
  const { desired, before, previous } = change
  if (!desired) return change
  const sent = asSent(desired)
  // The server turns `stringData` into `data`, of which nobody then takes a key away.
  const removable = previous && { ...previous, stringData: undefined }
  const merged = changeBetween(before, before ? mergeManifests(before, removable, sent) : sent)
  const fields = withoutNormalization(merged.fields, change)
  const action = merged.action === 'update' && fields.length === 0 ? 'none' : merged.action
  return { ...change, ...merged, action, fields, prediction }
}

async function predict(predictor: Predictor, change: Change, desired: DesiredObject): Promise<Change> {
  const { kube, state, redefined, handOvers } = predictor
  const { id, before } = change
  const definition = redefined.get(kindKeyOf(id))
  const resource = state.discovery.find(desired.manifest)
  if (!resource || (definition && !servedVersions(definition).includes(versionOf(change.apiVersion))))
    return predictUnserved(predictor, change, desired)

  const known = definition ? undefined : predictWithoutDryRun(change, predictor.settled.get(keyOf(id)))
  if (known) return known

  const { from = [], kept = [] } = handOvers.get(keyOf(id)) ?? {}
  const { applier } = desired.unit
  const managersToTakeOver = [
    ...from,
    ...(from.length > 0 && !before?.metadata.managedFields ? [BEFORE_FIRST_APPLY] : []),
    ...applier.takenOverManagers(change),
  ]
  const isIdle =
    before &&
    !definition &&
    managersToTakeOver.length === 0 &&
    isServerSide(desired) &&
    isAlreadyApplied(before, asSent(desired), applier.manager)
  if (isIdle && !(await predictor.admission())(resource)) return change

  const warnings: string[] = []
  const dryRun = {
    kube: kube.collectingWarnings(warnings),
    resource,
    change,
    desired,
    apply: { manager: applier.manager, manifest: asSent(desired), managersToTakeOver, kept },
  }
  const { result, conflicts } = isServerSide(desired)
    ? await dryRunServerSide(dryRun)
    : { result: await orApiError(applier.dryRunClientSide(dryRun)), conflicts: [] }
  const predicted = await (result instanceof ApiError
    ? predictRefused(predictor, dryRun, result)
    : predictAccepted(dryRun, result))
  return {
    warnings,
    ...(definition && !predicted.refusal ? underNewSchema(predicted, definition) : predicted),
    conflicts,
  }
}

async function predictAccepted(dryRun: DryRun<Change>, result: LiveObject): Promise<Change> {
  const { kube, resource, change, desired, apply } = dryRun
  const { id, before } = change
  // A new object is shown as its manifest, since what the server adds is noise, and partly differs at each dry run.
  if (!before) return { ...change, ...changeBetween(undefined, apply.manifest) }
  const accepted = (after: Manifest): Change =>
    markAllocationsVolatile({ ...change, ...changeBetween(before, after) })
  if (!isServerSide(desired) || apply.managersToTakeOver.length === 0) return accepted(result)
  const { object, isValidated, pruning } = withPruning(dryRun, result)
  if (isValidated) return accepted(object)

  // Send the pruned object through a second dry run: defaults come back, and what is left may be invalid, such as a
  // probe without a handler. Only its warnings count, since the first has seen the old fields beside the new.
  const warnings: string[] = []
  const again = await orApiError(
    kube.collectingWarnings(warnings).dryRunPatch(resource, id, replacingPatch(before, object)),
  )
  if (!(again instanceof ApiError)) return { ...accepted(again), warnings }
  if (!isRejection(again) && !isInconclusive(again)) throw again
  const { message } = again
  const atFault = invalidFields(again)
  const holders = retainedFieldsBelow(pruning, atFault)
  const doubtful = { ...accepted(object), prediction: estimated(message) }
  if (holders.length > 0) return { ...doubtful, refusal: { reason: 'leftover', message, atFault, holders } }
  // A refusal that names no field comes from an admission policy that objects to the pruning.
  return atFault.length === 0 && !isInconclusive(again)
    ? { ...doubtful, refusal: { reason: 'invalid', message } }
    : doubtful
}

/**
 * Marks a Service's allocated ports and addresses as volatile, since a dry run picks other ones than the real write
 * will.
 */
function markAllocationsVolatile(change: Change): Change {
  if (!isService(change.id) || !change.desired) return change
  const written = JSON.stringify(change.desired.manifest)
  const isAllocated = ({ path, after }: Difference): boolean =>
    [
      ...`${JSON.stringify({ [path.at(-1)?.slice(2) ?? '']: after })}`.matchAll(
        /"(?:nodePort|healthCheckNodePort|clusterIPs?)":\[?("?[\w.:]+)/g,
      ),
    ].some(([, value = '']) => !written.includes(value))
  return { ...change, volatile: change.fields.filter(isAllocated).map(({ path }) => path) }
}

async function predictRefused(
  predictor: Predictor,
  dryRun: DryRun<Change>,
  error: ApiError,
): Promise<Change> {
  const { change, desired } = dryRun
  const excuse = whyInconclusive(predictor, desired, error)
  if (excuse)
    return {
      ...predictFromManifests(change, excuse),
      refusal: error.isWebhookDown ? { reason: 'webhook', message: error.message } : undefined,
    }
  if (!isRejection(error) && error.status !== 404) throw error
  // The server stops validating at a taken port, and the port's holder may release it earlier in this run.
  if (error.message.includes('provided port is already allocated'))
    return {
      ...unjudged(change, 'its node port is in use now'),
      refusal: { reason: 'port-taken', message: error.message },
    }
  const verdict = await diagnoseRefusal(dryRun, error)
  if ('metadata' in verdict) return { ...change, ...changeBetween(change.before, verdict) }
  return { ...predictFromManifests(change, estimated('the API server rejects it')), refusal: verdict }
}

function unjudged(change: Change, reason: string): Change {
  return predictFromManifests(change, { basis: 'unjudged', reason })
}

function predictUnserved({ state, redefined }: Predictor, change: Change, desired: DesiredObject): Change {
  const { id, manifest, unit } = desired
  const { apiVersion } = manifest
  const refused = (message: string): Change => ({
    ...predictFromManifests(change, estimated(message)),
    refusal: { reason: 'unserved', message },
  })
  const definition = redefined.get(kindKeyOf(id))
  if (definition && !servedVersions(definition).includes(versionOf(apiVersion)))
    return refused(`The new CRD does not serve ${id.kind} in ${apiVersion}`)
  const late = definition && findLateCrd(state, desired)
  if (definition && !late)
    return underNewSchema(unjudged(change, 'its CRD arrives in this upgrade'), definition)
  const earlier = state.units.slice(0, state.units.indexOf(unit))
  const mayArrive =
    unit.mayBeProvided.includes('kinds') || earlier.some(({ mayInstallCrds }) => mayInstallCrds)
  // A hook or an earlier release can bring a CRD, but not a removed built-in API.
  if (mayArrive && !isBuiltIn(id.group))
    return unjudged(change, `${apiVersion} is not served yet; a hook or an earlier release may bring it`)
  const cause = late
    ? `Helm needs it before it applies the templates of release ${namespacedName(late.unit)}, which have its CRD`
    : 'nothing in this run brings it'
  return refused(`The cluster does not serve ${id.kind} in ${apiVersion}, and ${cause}`)
}

/**
 * Returns the object's CRD if it arrives too late. Helm builds all of a release's objects before it applies any, so a
 * CRD must come from `crds/` or an earlier release.
 */
function findLateCrd(state: DesiredState, { id, unit, origin }: DesiredObject): DesiredObject | undefined {
  if (unit.kind !== 'release' || origin !== 'template') return undefined
  const crds = objectsOf(state).filter(({ manifest }) => {
    const definition = parseCrd(manifest)
    return definition && kindKeyOf(definition) === kindKeyOf(id)
  })
  const isInTime = (crd: DesiredObject): boolean =>
    crd.origin === 'crds' || state.units.indexOf(crd.unit) < state.units.indexOf(unit)
  return crds.some(isInTime) ? undefined : crds[0]
}

/** Prunes and defaults a predicted custom resource by its CRD's new schema, since the dry run used the old one. */
function underNewSchema(change: Change, definition: CrdSpec): Change {
  const { before, after, previous, desired } = change
  const schema = schemaOf(definition, versionOf(change.apiVersion))
  const prediction = withDoubt(change.prediction, 'its CRD changes in this upgrade')
  if (!schema || !before || !after || !desired) return { ...change, prediction }
  // In a client-side dry run, the old schema has silently pruned the new fields, so put them back first.
  const written = isServerSide(desired)
    ? after
    : (applyMergePatch(after, twoWayPatch(previous, desired.manifest)) as Manifest)
  return { ...change, ...changeBetween(before, pruneAndDefault(written, schema) as Manifest), prediction }
}

/** Returns an `unjudged` prediction if the refusal may be over by the time of the real write. */
function whyInconclusive(
  { state, redefined }: Predictor,
  { id, unit }: DesiredObject,
  error: ApiError,
): Prediction | undefined {
  const { namespace } = id
  const basis = 'unjudged'
  if (error.message.startsWith(`namespaces "${namespace}" not found`)) {
    if (renderedNamespace(state, namespace) || createdNamespaces(state).includes(namespace))
      return { basis, reason: 'its namespace arrives in this upgrade' }
    return unit.mayBeProvided.includes('namespaces')
      ? {
          basis,
          reason: 'its namespace is missing; a hook or another release may bring it',
          lacks: 'namespace',
        }
      : undefined
  }
  if (unit.mayBeProvided.includes('address-ranges') && OUT_OF_RANGE.test(error.message))
    return { basis, reason: `it depends on the cluster's ranges: ${error.message}` }
  if (redefined.has(kindKeyOf(id)) && isRejection(error))
    return { basis, reason: 'its CRD changes in this upgrade' }
  return isInconclusive(error) ? { basis, reason: error.message } : undefined
}

/** Whether the live object is already what its manifest asks for, going by the manifests alone. */
export function isAsRendered({ id, apiVersion, before, previous, desired }: Change): boolean {
  const change = { ...newChange(id, apiVersion, before), previous, desired }
  return isUnchangedCrd(change) || predictFromManifests(change).action === 'none'
}
