import { countByStatus, type HealthEntry } from '../../health/entry.ts'
import { namespacedName } from '../../objects/object.ts'
import { summarizeFinding } from '../../plan/model/finding.ts'
import { type RunRecord, shortError } from '../../state/ledger/run-record.ts'
import type { ReportBuilder } from './builder.ts'

type RunSummary = Pick<RunRecord, 'accepted' | 'releases' | 'deleted' | 'health'>

/** Returns what the ledger keeps of a report: names, versions and shipstep's own words, and no value of any object. */
export function summarizeForLedger(report: ReportBuilder): RunSummary {
  const accepted = report.findings
    .filter(({ cover }) => cover?.remedy === 'accept')
    .map(summarizeFinding)
    .map(({ rule, kind, namespace, name, coveredBy }) => ({
      rule,
      kind,
      namespace,
      name,
      by: coveredBy ?? '',
    }))
  const changes = report.outlines()
  const releases = [...report.begun]
    .map((it) => ({
      release: namespacedName(it),
      action: it.action,
      fromChart: it.previousChart?.version ?? null,
      toChart: it.chart?.version ?? null,
      changes: changes.filter(({ release }) => release === namespacedName(it)).length,
      ...(report.failed.has(it) && { hasFailed: true }),
    }))
    .sort((one, other) => Math.sign(other.changes) - Math.sign(one.changes))
  const deleted = changes
    .filter(({ action }) => action === 'delete' || action === 'recreate')
    .map(({ kind, namespace, name, action }) => ({
      kind,
      namespace,
      name,
      isRecreated: action === 'recreate',
    }))
  return {
    ...(accepted.length > 0 && { accepted }),
    ...(releases.length > 0 && { releases }),
    ...(deleted.length > 0 && { deleted }),
    ...(report.health.length > 0 && { health: healthIn(report.health, report.wasVerified) }),
  }
}

function healthIn(entries: HealthEntry[], wasVerified: boolean): RunRecord['health'] {
  const objects = (['failed', 'progressing', 'not-rolled-out'] as const)
    .flatMap((status) => entries.filter((it) => it.status === status))
    .map(({ release, kind, namespace, name, status, message }) => ({
      release,
      kind,
      namespace,
      name,
      status,
      message: shortError(message),
    }))
  return { wasVerified, counts: countByStatus(entries), objects }
}
