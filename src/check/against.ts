import { isDeepStrictEqual } from 'node:util'
import type { Rendered } from '../changes/unit.ts'
import { isHook } from '../manifests/shape.ts'
import { keyOf } from '../objects/object.ts'
import type { Bundle } from '../plan/offline.ts'
import { offlineForecast } from '../plan/offline.ts'
import { applyRules } from '../rules/catalogue.ts'
import { crdDropsData } from '../rules/changes/crd-drops-data.ts'
import { crdUpdate } from '../rules/changes/crd-update.ts'
import { deletesData } from '../rules/changes/deletes-data.ts'
import { invalidObject } from '../rules/changes/invalid-object.ts'
import { noEffect } from '../rules/changes/no-effect.ts'
import { notAdoptable } from '../rules/changes/not-adoptable.ts'
import { recordUnservedKind } from '../rules/changes/record-unserved-kind.ts'
import type { Finding } from '../rules/finding.ts'
import type { Subject } from '../rules/manifest/support/subject.ts'
import type { RuleContext } from '../rules/rule.ts'

const NO_CLUSTER: RuleContext = { kubectl: ['kubectl'], now: 0 }
const RULES = [deletesData, crdDropsData, crdUpdate, invalidObject, noEffect]
const HELM_RULES = [notAdoptable, recordUnservedKind]

/** What the plan's rules find between two states, with no cluster. What only a cluster could settle is a warning. */
export async function findingsBetween(
  older: Bundle[],
  newer: Bundle[],
  applier: 'helm' | 'other',
): Promise<Finding[]> {
  const forecast = await offlineForecast(older, newer, applier)
  const byKey = new Map(forecast.changes.map((change) => [keyOf(change.id), change]))
  return applyRules(applier === 'helm' ? [...RULES, ...HELM_RULES] : RULES, forecast, NO_CLUSTER).map(
    (finding) => {
      const { refusal, uncertainty } = (finding.object && byKey.get(keyOf(finding.object))) ?? {}
      const isRefusal = refusal && ['invalid-object', 'crd-update'].includes(finding.rule)
      if (isRefusal && !uncertainty)
        return finding.offers
          ? { ...finding, message: `${finding.message}\n${remediesUnseen(finding)}` }
          : finding
      const message = isRefusal
        ? `${finding.message}. That is not certain, since ${uncertainty}`
        : finding.message
      return { ...finding, severity: 'warning', message }
    },
  )
}

function remediesUnseen({ rule }: Finding): string {
  return `Only \`check --live\` sees remedies. Once a module has one for this, pass --skip ${rule} here.`
}

/** Manifests that no Helm release holds, each where it will land. */
export function asBundle(subjects: Subject[]): Bundle {
  const objects = subjects.map(({ source, id }): Rendered => {
    const { manifest } = source
    const metadata = { ...manifest.metadata, namespace: id.namespace }
    return { ...source, manifest: { ...manifest, metadata }, origin: isHook(metadata) ? 'hook' : 'template' }
  })
  return { name: '', namespace: 'default', objects }
}

/** Where the API server has judged an update, its verdict takes the place of shipstep's. An uncertainty still holds. */
export function withServersVerdicts(offline: Finding[], server: Finding[]): Finding[] {
  const isOn = (one: Finding, other: Finding): boolean => isDeepStrictEqual(one.object, other.object)
  const refusals = offline.filter(({ rule }) => ['invalid-object', 'crd-update'].includes(rule))
  const isMaybeGone = (finding: Finding): boolean =>
    refusals.some(
      (it) =>
        isOn(it, finding) && it.severity === 'warning' && ['Job', 'Secret'].includes(it.object?.kind ?? ''),
    )
  return [
    ...offline.filter((it) => it.rule !== 'invalid-object'),
    ...server.map((it) => (isMaybeGone(it) ? { ...it, severity: 'warning' as const } : it)),
  ]
}
