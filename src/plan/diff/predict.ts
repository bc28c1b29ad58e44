import pLimit from 'p-limit'
import { ApiError, orApiError, withErrorSubject } from '../../clients/kube/api-error.ts'
import type { KubeClient } from '../../clients/kube/client.ts'
import { type CrdSpec, parseCrd, schemaOf, servedVersions, shareSchemas } from '../../objects/crd.ts'
import { isAlreadyApplied } from '../../objects/fields/applied.ts'
import { fieldPath, overlaps } from '../../objects/fields/field-path.ts'
import { BEFORE_FIRST_APPLY, HELM_MANAGER } from '../../objects/fields/managers.ts'
import { retainedFieldsBelow } from '../../objects/fields/pruning.ts'
import { isBuiltIn, isCrd, isService, type Resource } from '../../objects/kinds.ts'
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
import { readAdmission } from './admission.ts'
import { type Change, changeBetween, newChange } from './change.ts'
import type { Difference } from './compare.ts'
import { pruned, type Trial, tryServerSide } from './dry-run.ts'
import { isUnchangedCrd, knownOutcome } from './known-outcome.ts'
import { mergeManifests, mergePatched, replacingPatch, twoWayPatch } from './merge.ts'
import { explainRefusal, fieldsAtFault, isInconclusive, isRejection } from './refusal.ts'
import { withoutRespellings } from './respellings.ts'
import {
  asSent,
  createdNamespaces,
  type DesiredObject,
  type DesiredState,
  isServerSide,
  objectsOf,
  renderedNamespace,
} from './unit.ts'

export const NAMESPACE_MISSING = 'its namespace is missing; a hook or another release may bring it'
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
  /** Whether admission may alter or refuse an update of the kind. */
  admission: () => Promise<(resource: Resource) => boolean>
}

/** Gives each applied object its state afterwards, as the API server answers a dry run. */
export async function predictAll(
  { kube, concurrency }: Session,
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
    redefined: new Map(preceding.flatMap(redefinitionBy)),
    settled: new Map(settled.map((change) => [keyOf(change.id), change])),
    admission: lazy(() => readAdmission(kube, state.discovery)),
  }
  const predicted = new Map<Change, Change>()
  // CRDs first, because an old schema's verdict on a custom resource counts for nothing.
  for (const isTheirTurn of [true, false]) {
    await pLimit(concurrency).map(changes, async (change) => {
      if (!change.desired || isCrd(change.id) !== isTheirTurn) return
      const result = await withErrorSubject(
        `The dry run of ${describeObject(change.id)}`,
        predict(predictor, change, change.desired),
      )
      for (const entry of redefinitionBy(result)) predictor.redefined.set(...entry)
      if (isTheirTurn) {
        shareSchemas(result.before, change.previous)
        shareSchemas(result.after, change.desired.manifest)
      }
      predicted.set(change, result)
    })
  }
  return changes.map((change) => predicted.get(change) ?? change)
}

function redefinitionBy({ desired, fields }: Change): [kind: string, CrdSpec][] {
  const definition = parseCrd(desired?.manifest)
  return definition && fields.some(({ path }) => overlaps(path, fieldPath('spec')))
    ? [[kindKeyOf(definition), definition]]
    : []
}

/** The change as the manifests alone have it. */
export function fromManifests(change: Change, uncertainty: string): Change {
  const { desired, before, previous } = change
  if (!desired) return change
  const sent = asSent(desired)
  // The server turns `stringData` into `data`, of which nobody then takes a key away.
  const removable = previous && { ...previous, stringData: undefined }
  const merged = changeBetween(before, before ? mergeManifests(before, removable, sent) : sent)
  const fields = withoutRespellings(merged.fields, change)
  const action = merged.action === 'update' && fields.length === 0 ? 'none' : merged.action
  return { ...change, ...merged, action, fields, uncertainty }
}

async function predict(predictor: Predictor, change: Change, desired: DesiredObject): Promise<Change> {
  const { kube, state, redefined, handOvers } = predictor
  const { id, before } = change
  const definition = redefined.get(kindKeyOf(id))
  const resource = state.discovery.find(desired.manifest)
  if (!resource || (definition && !servedVersions(definition).includes(versionOf(change.apiVersion))))
    return predictUnserved(predictor, change, desired)

  const known = definition ? undefined : knownOutcome(change, predictor.settled.get(keyOf(id)))
  if (known) return known

  const { from = [], kept = [] } = handOvers.get(keyOf(id)) ?? {}
  const { applier } = desired.unit
  const absorbed = [
    ...from,
    ...(from.length > 0 && !before?.metadata.managedFields ? [BEFORE_FIRST_APPLY] : []),
    ...applier.absorbs(change),
  ]
  const isIdle =
    before &&
    !definition &&
    absorbed.length === 0 &&
    isServerSide(desired) &&
    isAlreadyApplied(before, asSent(desired), applier.manager)
  if (isIdle && !(await predictor.admission())(resource)) return change

  const warnings: string[] = []
  const trial = {
    kube: kube.collectingWarnings(warnings),
    resource,
    change,
    desired,
    apply: { manager: applier.manager, manifest: asSent(desired), absorbed, kept },
  }
  const { result, conflicts } = isServerSide(desired)
    ? await tryServerSide(trial)
    : { result: await orApiError(applier.tryClientSide(trial)), conflicts: [] }
  const predicted = await (result instanceof ApiError
    ? onRefusal(predictor, trial, result)
    : onAcceptance(trial, result))
  return {
    ...(definition && !predicted.refusal ? underNewSchema(predicted, definition) : predicted),
    conflicts,
    warnings,
  }
}

async function onAcceptance(trial: Trial, result: LiveObject): Promise<Change> {
  const { kube, resource, change, desired, apply } = trial
  const { id, before } = change
  // What the server adds to a new object is noise, and some of it differs at each try.
  if (!before) return { ...change, ...changeBetween(undefined, apply.manifest) }
  const accepted = (after: Manifest): Change =>
    withAllocations({ ...change, ...changeBetween(before, after) })
  if (!isServerSide(desired) || apply.absorbed.length === 0) return accepted(result)
  const { object, isValidated, pruning } = pruned(trial, result)
  if (isValidated) return accepted(object)

  // Defaults come back, and half a struct may be left, such as the period that somebody gave a probe that is dropped.
  const again = await orApiError(kube.dryRunPatch(resource, id, replacingPatch(before, object)))
  if (!(again instanceof ApiError)) return accepted(again)
  if (!isRejection(again) && !isInconclusive(again)) throw again
  const { message } = again
  const atFault = fieldsAtFault(again)
  const holders = retainedFieldsBelow(pruning, atFault)
  const doubtful = { ...accepted(object), uncertainty: message }
  if (holders.length > 0) return { ...doubtful, refusal: { reason: 'leftover', message, atFault, holders } }
  // Without a field, it is a policy that objects to what the apply prunes.
  return atFault.length === 0 && !isInconclusive(again)
    ? { ...doubtful, refusal: { reason: 'invalid', message } }
    : doubtful
}

/** A dry run picks other ports and addresses than the real write will. */
function withAllocations(change: Change): Change {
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

async function onRefusal(predictor: Predictor, trial: Trial, error: ApiError): Promise<Change> {
  const { change, desired } = trial
  const excuse = excuseFor(predictor, desired, error)
  if (excuse)
    return {
      ...unjudged(change, excuse),
      refusal: error.isWebhookDown ? { reason: 'webhook', message: error.message } : undefined,
    }
  if (!isRejection(error) && error.status !== 404) throw error
  // The server looks no further, and the port's holder may let go of it in time.
  if (error.message.includes('provided port is already allocated'))
    return {
      ...unjudged(change, 'its node port is in use now'),
      refusal: { reason: 'port-taken', message: error.message },
    }
  const verdict = await explainRefusal(trial, error)
  if ('metadata' in verdict) return { ...change, ...changeBetween(change.before, verdict) }
  return { ...fromManifests(change, 'the API server rejects it'), refusal: verdict }
}

function unjudged(change: Change, reason: string): Change {
  return { ...fromManifests(change, reason), isUnjudged: true }
}

function predictUnserved({ state, redefined }: Predictor, change: Change, desired: DesiredObject): Change {
  const { id, manifest, unit } = desired
  const { apiVersion } = manifest
  const refused = (message: string): Change => ({
    ...fromManifests(change, message),
    refusal: { reason: 'unserved', message },
  })
  const definition = redefined.get(kindKeyOf(id))
  if (definition && !servedVersions(definition).includes(versionOf(apiVersion)))
    return refused(`The new CRD does not serve ${id.kind} in ${apiVersion}`)
  const late = definition && lateCrdOf(state, desired)
  if (definition && !late)
    return underNewSchema(unjudged(change, 'its CRD arrives in this upgrade'), definition)
  const earlier = state.units.slice(0, state.units.indexOf(unit))
  const mayArrive = unit.mayBeGiven.includes('kinds') || earlier.some(({ mayBringKinds }) => mayBringKinds)
  // Nobody brings back a built-in API.
  if (mayArrive && !isBuiltIn(id.group))
    return unjudged(change, `${apiVersion} is not served yet; a hook or an earlier release may bring it`)
  const cause = late
    ? `Helm needs it before it applies the templates of release ${namespacedName(late.unit)}, which have its CRD`
    : 'nothing in this run brings it'
  return refused(`The cluster does not serve ${id.kind} in ${apiVersion}, and ${cause}`)
}

/** Helm builds all of a release's objects before it applies any. So a CRD has to come from `crds/`, or from an earlier release. */
function lateCrdOf(state: DesiredState, { id, unit, origin }: DesiredObject): DesiredObject | undefined {
  if (unit.applier.manager !== HELM_MANAGER || origin !== 'template') return undefined
  const crds = objectsOf(state).filter(({ manifest }) => {
    const definition = parseCrd(manifest)
    return definition && kindKeyOf(definition) === kindKeyOf(id)
  })
  const isInTime = (crd: DesiredObject): boolean =>
    crd.origin === 'crds' || state.units.indexOf(crd.unit) < state.units.indexOf(unit)
  return crds.some(isInTime) ? undefined : crds[0]
}

/** The server has judged by the old schema. The new one prunes other fields, and has other defaults. */
function underNewSchema(change: Change, definition: CrdSpec): Change {
  const { before, after, previous, desired } = change
  const schema = schemaOf(definition, versionOf(change.apiVersion))
  const uncertainty = change.uncertainty ?? 'its CRD changes in this upgrade'
  if (!schema || !before || !after || !desired) return { ...change, uncertainty }
  // In a client-side write the old schema has pruned the new fields from the answer, without a word.
  const written = isServerSide(desired)
    ? after
    : (mergePatched(after, twoWayPatch(previous, desired.manifest)) as Manifest)
  return { ...change, ...changeBetween(before, pruneAndDefault(written, schema) as Manifest), uncertainty }
}

function excuseFor(
  { state, redefined }: Predictor,
  { id, unit }: DesiredObject,
  error: ApiError,
): string | undefined {
  const { namespace } = id
  if (error.message.startsWith(`namespaces "${namespace}" not found`)) {
    if (renderedNamespace(state, namespace) || createdNamespaces(state).includes(namespace))
      return 'its namespace arrives in this upgrade'
    return unit.mayBeGiven.includes('namespaces') ? NAMESPACE_MISSING : undefined
  }
  if (unit.mayBeGiven.includes('address-ranges') && OUT_OF_RANGE.test(error.message))
    return `it depends on the cluster's ranges: ${error.message}`
  if (redefined.has(kindKeyOf(id)) && isRejection(error)) return 'its CRD changes in this upgrade'
  return isInconclusive(error) ? error.message : undefined
}

/** Whether the live object is already what its manifest asks for, going by the manifests alone. */
export function isAsRendered({ id, apiVersion, before, previous, desired }: Change): boolean {
  const change = { ...newChange(id, apiVersion, before), previous, desired }
  return isUnchangedCrd(change) || fromManifests(change, '').action === 'none'
}
