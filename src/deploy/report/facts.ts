// What follows from a run's events so far.

import { isDeepStrictEqual } from 'node:util'
import { keyOf } from '../../objects/object.ts'
import { type Change, unitOf } from '../../plan/model/change.ts'
import { distinctFindings, type Finding } from '../../plan/model/finding.ts'
import type { Plan } from '../../plan/plan.ts'
import type { Release } from '../../plan/sources/helm/release.ts'
import { union } from '../../util/lists.ts'
import { eventsOf, type RunEvent } from '../events.ts'
import type { StepReport } from './report.ts'

export function planIn(events: RunEvent[]): Plan | undefined {
  return eventsOf(events, 'planned').at(-1)?.plan
}

export function findingsIn(events: RunEvent[]): Finding[] {
  return distinctFindings([
    ...eventsOf(events, 'found').flatMap((it) => it.findings),
    ...(planIn(events)?.findings ?? []),
  ])
}

/** Each step that has begun, as it stands now. */
export function stepsIn(events: RunEvent[]): Map<string, StepReport> {
  return new Map(eventsOf(events, 'task').map(({ step }) => [step.key, step]))
}

/** The releases for which Helm has been called, and whether its last call failed. */
export function helmCallsIn(events: RunEvent[]): Map<Release, boolean> {
  return new Map(
    eventsOf(events, 'helm-called').map(({ release, hasFailed = false }) => [release, hasFailed]),
  )
}

export function lossesIn(events: RunEvent[]): string[] {
  return union(...eventsOf(events, 'not-undone').map(({ lost = [] }) => lost))
}

/** What has changed, with one change for each object. */
export function changesIn(events: RunEvent[]): Change[] {
  const merged = new Map<string, Change>()
  for (const change of eventsOf(events, 'changed').flatMap((it) => it.changes)) {
    const key = `${keyOf(change.id)} ${unitOf(change) !== undefined}`
    merged.set(key, mergeChanges(merged.get(key), change))
  }
  return [...merged.values()]
}

/** Whether the run has changed anything, or tried to. A hook that replaces its last run does not count. */
export function hasChangedIn(events: RunEvent[]): boolean {
  const isReal = ({ action, desired, removal }: Change): boolean =>
    action !== 'none' && Boolean(desired ?? !removal?.isRoutine)
  return (
    eventsOf(events, 'wrote').length + eventsOf(events, 'uninstalled').length > 0 ||
    changesIn(events).some(isReal)
  )
}

/** Whether the run got as far as a sync, and has changed nothing. */
export function isIdleIn(events: RunEvent[]): boolean {
  return planIn(events)?.deployer?.kind === 'helmfile' && !hasChangedIn(events)
}

/** Merges two successive writes to one object into one change. */
function mergeChanges(first: Change | undefined, second: Change): Change {
  if (!first || first.action === 'none') return second
  if (second.action === 'none') return first
  if (second.action === 'delete') return first.action === 'create' ? { ...second, action: 'none' } : second
  if (first.action === 'delete') return { ...second, action: 'recreate' }
  const fields = new Map(first.fields.map((field) => [JSON.stringify(field.path), field]))
  for (const field of second.fields) {
    const key = JSON.stringify(field.path)
    fields.set(key, { ...field, before: (fields.get(key) ?? field).before })
  }
  const action = first.action === 'update' ? second.action : first.action
  return {
    ...second,
    action,
    fields: [...fields.values()].filter(({ before, after }) => !isDeepStrictEqual(before, after)),
  }
}
