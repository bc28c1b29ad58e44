import { isDeepStrictEqual } from 'node:util'
import { isHook } from '../../objects/manifests/shape.ts'
import { keyOf } from '../../objects/object.ts'
import type { Secrets } from '../../objects/secrets/secrets.ts'
import { doubtOf, EXACT } from '../../plan/model/change.ts'
import type { Finding } from '../../plan/model/finding.ts'
import type { Rendered } from '../../plan/model/unit.ts'
import { offlineCluster } from '../../plan/offline-cluster.ts'
import { plan, requirePlan } from '../../plan/plan.ts'
import type { Declarations } from '../../plan/remedies/remedy.ts'
import type { AppliedManifest } from '../../plan/rules/manifest/support/rule.ts'
import { PlainApplier } from '../../plan/sources/manifests/applier.ts'
import { type Bundle, manifestsSource } from '../../plan/sources/manifests/source.ts'

/** What a plan finds between two states, with no cluster. What only a cluster could settle is a warning. */
export async function findingsBetween(
  older: Bundle[],
  newer: Bundle[],
  secrets: Secrets,
  ofProject?: Declarations,
): Promise<Finding[]> {
  const source = manifestsSource(newer, { older })
  const { changes, findings } = requirePlan(
    await plan(offlineCluster(older, secrets), source, { depth: 'whole', ofProject }),
  )
  const byKey = new Map(changes.map((change) => [keyOf(change.id), change]))
  return findings.map((finding) => {
    if (finding.cover) return finding
    const { refusal, prediction = EXACT } = (finding.object && byKey.get(keyOf(finding.object))) ?? {}
    const uncertainty = doubtOf(prediction)
    const isRefusal = refusal && ['invalid-object', 'crd-update'].includes(finding.rule)
    if (isRefusal && !uncertainty)
      return finding.offers
        ? { ...finding, message: `${finding.message}\n${remediesUnseen(finding)}` }
        : finding
    const message = isRefusal
      ? `${finding.message}. That is not certain, since ${uncertainty}`
      : finding.message
    return { ...finding, severity: 'warning', message, fix: fixInCheck(finding) }
  })
}

function fixInCheck({ fix, rule, isAcceptable }: Finding): string {
  const [advice, ...toPaste] = fix.split('\n')
  return isAcceptable
    ? [`${advice} --accept is for \`up\` and \`sync\`. Here, pass --skip ${rule}.`, ...toPaste].join('\n')
    : fix
}

function remediesUnseen({ rule }: Finding): string {
  return `Only \`check --live\` sees the remedies of a module. Once one has a remedy for this, pass --skip ${rule} here.`
}

/** Manifests that no Helm release holds, each where it will land. */
export function asBundle(subjects: AppliedManifest[]): Bundle {
  const objects = subjects.map(({ source, id }): Rendered => {
    const { manifest } = source
    const metadata = { ...manifest.metadata, namespace: id.namespace }
    return { ...source, manifest: { ...manifest, metadata }, origin: isHook(metadata) ? 'hook' : 'template' }
  })
  return {
    name: '',
    namespace: 'default',
    objects,
    appliedBy: { applier: new PlainApplier(), mayBeProvided: [] },
  }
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
