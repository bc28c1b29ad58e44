import { isDeepStrictEqual } from 'node:util'
import { isHook } from '../../objects/manifests/shape.ts'
import { keyOf } from '../../objects/object.ts'
import type { Secrets } from '../../objects/secrets/secrets.ts'
import { type Change, doubtOf } from '../../plan/model/change.ts'
import { type Finding, withAdvice } from '../../plan/model/finding.ts'
import type { Rendered } from '../../plan/model/unit.ts'
import { offlineCluster } from '../../plan/offline-cluster.ts'
import { plan, requirePlan } from '../../plan/plan.ts'
import type { Declarations } from '../../plan/remedies/remedy.ts'
import type { AppliedManifest } from '../../plan/rules/manifest/support/rule.ts'
import { PlainApplier } from '../../plan/sources/manifests/applier.ts'
import { type Bundle, manifestsSource } from '../../plan/sources/manifests/source.ts'

/** The rules that report a write which the API server refuses. */
const REFUSAL_RULES = ['invalid-object', 'crd-update']

/**
 * Returns the findings of a plan from the older state to the newer, with no cluster. Whatever only a cluster could
 * settle is a warning.
 */
export async function findingsBetween(
  older: Bundle[],
  newer: Bundle[],
  secrets: Secrets,
  ofProject?: Declarations,
): Promise<Finding[]> {
  const source = manifestsSource(newer, { older })
  const { changes, findings } = requirePlan(
    await plan(offlineCluster(older, secrets), source, { depth: 'full', ofProject }),
  )
  const byKey = new Map(changes.map((change) => [keyOf(change.id), change]))
  return findings.map((finding) =>
    finding.cover ? finding : asOfflineFinding(finding, finding.object && byKey.get(keyOf(finding.object))),
  )
}

/** Turns a plan's finding into a warning, unless the API server is certain to refuse the change. */
function asOfflineFinding(finding: Finding, change: Change | undefined): Finding {
  const asWarning = (message: string): Finding => ({
    ...withSkipAdvice(finding),
    severity: 'warning',
    message,
  })
  if (!change?.refusal || !REFUSAL_RULES.includes(finding.rule)) return asWarning(finding.message)
  const doubt = doubtOf(change.prediction)
  if (doubt) return asWarning(`${finding.message}. That is not certain, since ${doubt}`)
  return finding.offers
    ? { ...finding, message: `${finding.message}\n${adviceOnRemedies(finding)}` }
    : finding
}

/** `check` has --skip in place of --accept. */
function withSkipAdvice(finding: Finding): Finding {
  const { rule, acceptIf } = finding
  return acceptIf ? withAdvice(finding, `If ${acceptIf}, pass --skip ${rule}.`) : finding
}

function adviceOnRemedies({ rule }: Finding): string {
  return `Only \`check --live\` sees the remedies of a module. Once one has a remedy for this, pass --skip ${rule} here.`
}

/** Bundles manifests that belong to no Helm release, each in the namespace where it will be applied. */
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

/**
 * Replaces shipstep's guess that an update is invalid with the API server's verdict. A refused Job or Secret stays a
 * warning, since it may be gone by then.
 */
export function withServersVerdicts(offline: Finding[], server: Finding[]): Finding[] {
  const isAboutSameObject = (one: Finding, other: Finding): boolean =>
    isDeepStrictEqual(one.object, other.object)
  const refusals = offline.filter(({ rule }) => REFUSAL_RULES.includes(rule))
  const isMaybeGone = (finding: Finding): boolean =>
    refusals.some(
      (it) =>
        isAboutSameObject(it, finding) &&
        it.severity === 'warning' &&
        ['Job', 'Secret'].includes(it.object?.kind ?? ''),
    )
  return [
    ...offline.filter((it) => it.rule !== 'invalid-object'),
    ...server.map((it) => (isMaybeGone(it) ? { ...it, severity: 'warning' as const } : it)),
  ]
}
