import type { Discovery } from '../../clients/kube/discovery.ts'
import type { RunReport, RunResult } from '../../deploy/report/report.ts'
import { describeObject, type ObjectId } from '../../objects/object.ts'
import { isDataKind } from '../../objects/storage.ts'
import {
  acceptFlag,
  BlockedError,
  blockersOf,
  type Finding,
  isBlocker,
  summarizeFinding,
} from '../../plan/model/finding.ts'
import type { ChangeSummary } from '../../plan/review/summary.ts'
import { type Waiver, withWaivers } from '../../plan/rules/waivers.ts'
import type { DeletedItem } from './inventory.ts'

// The objects that a controller puts in every namespace.
const NAMESPACE_DEFAULTS = /^(ServiceAccount .*\/default|ConfigMap .*\/kube-root-ca\.crt)$/

/**
 * Finds the deletions that a run's report lacks. One is an error if it loses data and follows from nothing in the
 * report.
 */
function sideEffectsOf(
  gone: DeletedItem[],
  { changes, sync }: RunReport,
): { changes: ChangeSummary[]; findings: Finding[] } {
  const reported = new Map(
    changes
      .filter(({ action }) => action === 'delete' || action === 'recreate')
      .map((it) => [describeObject(it), it]),
  )
  const isHook = ({ kind, name }: ObjectId): boolean =>
    sync?.hooks.some((it) => it.kind === kind && it.name === name) ?? false
  const causes = new Map(gone.map(({ id, cause }) => [describeObject(id), cause && describeObject(cause)]))
  const followsFromReport = (id: ObjectId): boolean => {
    const line = new Set([describeObject(id)])
    for (const name of line) line.add(causes.get(name) ?? name)
    return [...line].some((name) => reported.has(name))
  }
  const unreported = gone.filter(
    ({ id }) =>
      !reported.has(describeObject(id)) && !NAMESPACE_DEFAULTS.test(describeObject(id)) && !isHook(id),
  )
  return {
    changes: unreported.map(({ id: { kind, namespace, name }, apiVersion, cause }) => ({
      release: (cause && reported.get(describeObject(cause))?.release) ?? null,
      action: 'delete',
      apiVersion,
      kind,
      namespace,
      name,
      certain: true,
      isSideEffect: true,
      causedBy: cause && { kind: cause.kind, namespace: cause.namespace, name: cause.name },
      fields: [],
    })),
    findings: unreported
      .filter(({ id }) => isDataKind(id) && !followsFromReport(id))
      .map(({ id }) => ({
        rule: 'deletes-data',
        severity: 'error',
        object: id,
        message:
          'The rehearsal has deleted it, most likely through a hook or a command. Neither a plan nor the gate can stop that',
        fix: `Find what deletes it. If that is meant, pass ${acceptFlag('deletes-data', id)}.`,
        isAcceptable: true,
      })),
  }
}

export function withSideEffects(
  result: RunResult,
  gone: DeletedItem[],
  accepted: Waiver[],
  discovery: Discovery,
): RunResult {
  const { report } = result
  const { changes, findings: found } = sideEffectsOf(gone, report)
  const findings = withWaivers(found, accepted, discovery)
  return {
    ...(findings.some(isBlocker) && { error: new BlockedError(findings) }),
    ...result,
    report: {
      ...report,
      changes: [...report.changes, ...changes],
      findings: [...report.findings, ...findings.map(summarizeFinding)],
      blockers: [...report.blockers, ...blockersOf(findings)],
    },
  }
}
