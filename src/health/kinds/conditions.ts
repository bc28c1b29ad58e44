import { isRecord, type LiveObject } from '../../objects/object.ts'
import { type Condition, isTrue } from '../../objects/status.ts'
import { listAt, textAt, valueAt } from '../../objects/value-at.ts'
import { withoutOutput } from '../events.ts'
import { FAULT_TOLERANCE_MS, failedHealth, type Health, type Observation, timeOf } from '../health.ts'
import { GENERATION_NOT_OBSERVED } from './rollout.ts'

// The conventions by which operators report on their objects. What fits none of them is `unknown`, and fails nothing.

/** Each of these conditions that an object has must be true. */
const READY =
  /^(Ready|Available|Programmed|Healthy|Accepted|Admitted|ResolvedRefs|Reconciled|Synced|Deployed|Succeeded)$/
/** While one of these is true, the object does not work yet. */
const NOT_READY = /^(Reconciling|NotReady|Degraded|Unhealthy)$/
/** One of these is true if the operator cannot do what the spec asks. */
const FAILED =
  /^(Stalled|(ACK\.)?Terminal|Failure|ErrorOccurred|Invalid(Spec)?|Failed(Create|Scale|Update)\w*|(Spec|Config\w*|Reconcil\w+|Resolution|Install\w*|Release|Sync)?(Error|Failed))$/
const FAILED_PHASE =
  /^(failure|errored|degraded|invalid|unhealthy|aborted|red|[a-z]*(?<!no|not)(failed|error))$/i
const PAUSED = /^(reconcil[a-z]+|.+\/)?(paused|suspended|hibernat(ed|ion)|stopped)$/i
// Many operators report a failure while they wait for something else, and try again.
const RETRIES_MS = 3 * FAULT_TOLERANCE_MS

/** Assesses a custom resource or an APIService by its status. */
export function conditionsHealth(observation: Observation): Health {
  const { live, isChanged } = observation
  const switchedOn = ['paused', 'pause', 'suspend', 'suspended'].find(
    (it) => valueAt(live.spec, [it]) === true,
  )
  if (switchedOn) return { status: 'not-rolled-out', summary: `its spec has ${switchedOn}: true` }
  const { conditions, seen } = currentConditionsOf(live)
  const phase = phaseOf(live)
  const hasFailedPhase = FAILED_PHASE.test(phase?.value ?? '')
  const pause = hasFailedPhase ? undefined : pauseOf(conditions, phase)
  if (pause) return { status: 'not-rolled-out', summary: pause }
  if (seen === 'older') return { status: 'progressing', summary: GENERATION_NOT_OBSERVED }

  const failure = conditions.find((it) => isFailure(it) && !isSuperseded(it, conditions))
  const open = conditions.find((it) => isOpen(it, conditions))
  if (failure) {
    const toleranceMs = failure.type === 'Stalled' ? FAULT_TOLERANCE_MS : RETRIES_MS
    return failedHealth(live, summarizeCondition(failure), messageOf(failure), toleranceMs)
  }
  if (phase && hasFailedPhase)
    return failedHealth(live, phase.summary, messageOf(open ?? live.status), RETRIES_MS)
  if (open) return openHealth(observation, open, conditions)

  const ready = conditions.find(({ type }) => READY.test(type))
  if (!ready) return unjudgedHealth(live)
  return !seen && isChanged && isStatusOlder(live)
    ? { status: 'unknown', summary: `${ready.type} is True, but may date from before the change` }
    : { status: 'healthy', summary: `${ready.type} is True` }
}

/** Some operators reconcile at intervals, and say so each time. That is no news of an object that the run has not changed. */
function openHealth({ isDeployed, now }: Observation, open: Condition, all: Condition[]): Health {
  const isRoutine = all
    .filter((it) => isOpen(it, all))
    .every(
      ({ type, status, lastTransitionTime }) =>
        (type === 'Reconciling' || status === 'Unknown') &&
        now - timeOf(lastTransitionTime) < FAULT_TOLERANCE_MS,
    )
  return isRoutine && !isDeployed
    ? { status: 'unknown', summary: 'it is being reconciled', cause: 'routine' }
    : { status: 'progressing', summary: summarizeCondition(open), details: messageOf(open) }
}

export function hasStatus({ status }: LiveObject): boolean {
  // A CRD may give a default status, such as a generation of -1.
  return isRecord(status) && Object.keys(status).some((key) => key !== 'observedGeneration')
}

function unjudgedHealth(live: LiveObject): Health {
  return hasStatus(live)
    ? {
        status: 'unknown',
        summary: 'it reports no current condition that shipstep knows',
        cause: 'no-convention',
      }
    : { status: 'unknown', summary: 'it has no status', cause: 'no-status' }
}

/**
 * Returns the conditions that are about the present spec, with those of a route's parents or a Gateway's listeners.
 * `seen` says which generation the operator has looked at, if it tells.
 */
function currentConditionsOf(live: LiveObject): { conditions: Condition[]; seen?: 'present' | 'older' } {
  const { status, metadata } = live
  const parts = Object.entries(isRecord(status) ? status : {}).flatMap(([key, value]) =>
    /history|last|previous/i.test(key) ? [] : value,
  )
  const all = [status, ...parts].flatMap((part) => listAt(part, ['conditions'])).filter(isCondition)
  // Without a status subresource, the write of a status is itself a new generation.
  const countsStatus = metadata.managedFields?.some((it) => !it.subresource && it.fieldsV1?.['f:status'])
  // Some operators write observedGeneration as a string, and some write a hash there, which is ignored.
  const ageOf = (part: unknown): 'present' | 'older' | undefined => {
    const generation = String(valueAt(part, ['observedGeneration']))
    if (countsStatus || !/^[1-9]\d{0,8}$/.test(generation)) return undefined
    return Number(generation) < (metadata.generation ?? 0) ? 'older' : 'present'
  }
  const own = listAt(status, ['conditions']).filter(isCondition)
  const main = own.find(({ type }) => READY.test(type))
  const known = all.filter(({ type }) => [READY, NOT_READY, FAILED].some((it) => it.test(type)))
  const ages = [status, ...(main ? [main, ...own.filter(isFailure)] : known)].map(ageOf)
  const seen = ages.includes('present') ? 'present' : ages.find(Boolean)
  return {
    // A condition that is not true keeps its old generation if the operator sees no change in it.
    conditions: all.filter((it) => ageOf(it) !== 'older' || (it === main && !isTrue(it))),
    seen: known.length > 0 || phaseOf(live) ? seen : undefined,
  }
}

function isCondition(value: unknown): value is Condition {
  return textAt(value, ['type']) !== undefined
}

/** Returns the one word in which an operator sums up the object, such as its phase or its state. */
function phaseOf({ kind, status }: LiveObject): { value: string; summary: string } | undefined {
  const key = new RegExp(
    `^((current|overall|printable)?(phase|state|status|health)|\\w*${kind.replace(/\W/g, '')}Status)$`,
    'i',
  )
  const words = Object.entries(isRecord(status) ? status : {}).flatMap(([field, value]) =>
    key.test(field) && isWord(value) ? { value, summary: `its ${field} is ${value}` } : [],
  )
  return words.find(({ value }) => FAILED_PHASE.test(value)) ?? words[0]
}

function pauseOf(conditions: Condition[], phase: ReturnType<typeof phaseOf>): string | undefined {
  if (phase && PAUSED.test(phase.value)) return phase.summary
  const pause = conditions.find((it) =>
    isTrue(it) ? PAUSED.test(it.type) : READY.test(it.type) && PAUSED.test(it.reason ?? ''),
  )
  return pause && summarizeCondition(pause)
}

function isFailure(condition: Condition): boolean {
  const { type, reason = '' } = condition
  return isTrue(condition)
    ? FAILED.test(type)
    : type === 'Progressing' && /(DeadlineExceeded|Aborted)$/.test(reason)
}

function isOpen(condition: Condition, all: Condition[]): boolean {
  return isTrue(condition)
    ? NOT_READY.test(condition.type) && !isSuperseded(condition, all)
    : READY.test(condition.type)
}

/** Whether the object has become ready since. Some operators keep their conditions as a history. */
function isSuperseded({ lastTransitionTime }: Condition, all: Condition[]): boolean {
  const since = timeOf(lastTransitionTime) || Infinity
  return all.some((it) => /^ready$/i.test(it.type) && isTrue(it) && timeOf(it.lastTransitionTime) > since)
}

/** Summarizes a condition. What is not a single word is left out, since it would reach the ledger. */
function summarizeCondition({ type, status, reason }: Condition): string {
  const name = isWord(type) ? type : 'a condition'
  return `${name} is ${isWord(String(status)) ? status : 'not True'}${isWord(reason) ? ` (${reason})` : ''}`
}

function isWord(value: unknown): value is string {
  return typeof value === 'string' && /^[\w.]{1,60}$/.test(value)
}

function messageOf(source: unknown): string[] {
  return [textAt(source, ['message']) ?? []].flat().map(withoutOutput)
}

function isStatusOlder({ metadata: { generation = 1, managedFields = [] } }: LiveObject): boolean {
  const lastWriteOf = (field: string): string =>
    managedFields
      .flatMap(({ fieldsV1, time = '' }) => (fieldsV1?.[field] ? time : []))
      .sort()
      .at(-1) ?? ''
  // The times are in whole seconds, so a tie proves nothing.
  return generation > 1 && lastWriteOf('f:status') <= lastWriteOf('f:spec')
}
