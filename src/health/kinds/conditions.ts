import type { LiveObject } from '../../objects/object.ts'
import { type Condition, findCondition, trueCondition } from '../../objects/status.ts'
import { valueAt } from '../../objects/value-at.ts'
import { failedHealth, type Health, type Observation } from '../health.ts'
import { GENERATION_NOT_OBSERVED } from './rollout.ts'

// The condition types by which operators report success. Each of these that an object has must be true.
const READY_CONDITIONS = ['Ready', 'Available', 'Programmed', 'Healthy', 'Accepted', 'Reconciled', 'Synced']

/** Assesses a custom resource or an APIService by its conditions. */
export function conditionsHealth({ live, isChanged }: Observation): Health {
  const good = READY_CONDITIONS.flatMap((type) => findCondition(live, type) ?? [])
  const [stalled, reconciling] = [trueCondition(live, 'Stalled'), trueCondition(live, 'Reconciling')]
  const main = stalled ?? reconciling ?? good[0]
  if (!main) return { status: 'unknown', summary: 'it reports no condition that shipstep knows' }

  // Some operators write observedGeneration as a string, and some write a hash there, which is ignored.
  const seen = [main.observedGeneration, valueAt(live, ['status', 'observedGeneration'])]
    .filter((generation) => /^[1-9]\d{0,8}$/.test(String(generation)))
    .map(Number)[0]
  if (seen !== undefined && seen < (live.metadata.generation ?? 0))
    return { status: 'progressing', summary: GENERATION_NOT_OBSERVED }
  if (stalled) return failedHealth(live, summarizeCondition(stalled), messageOf(stalled))
  const open = reconciling ?? good.find(({ type }) => !trueCondition(live, type))
  if (open) return { status: 'progressing', summary: summarizeCondition(open), details: messageOf(open) }
  return seen === undefined && isChanged && isStatusOlder(live)
    ? { status: 'unknown', summary: `${main.type} is True, but may date from before the change` }
    : { status: 'healthy', summary: `${main.type} is True` }
}

/** Summarizes a condition. A status or reason that is not a single word is left out, since it would reach the ledger. */
function summarizeCondition({ type, status, reason }: Condition): string {
  const isWord = (text: unknown): boolean => /^\w{1,60}$/.test(String(text ?? ''))
  return `${type} is ${isWord(status) ? status : 'not True'}${isWord(reason) ? ` (${reason})` : ''}`
}

function messageOf({ message }: Condition): string[] {
  return message ? [String(message)] : []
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
