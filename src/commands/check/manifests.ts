import { soleApplication } from '../../clients/argocd/declared-application.ts'
import type { ManifestSet } from '../../objects/manifests/parse.ts'
import { ANNOTATION_LIMIT, keyOf, type ObjectId } from '../../objects/object.ts'
import { type Finding, isBlocker, type Severity, summarizeFinding } from '../../plan/model/finding.ts'
import { APPLICATION_RULES, MANIFEST_RULES, requireKnownRules } from '../../plan/rules/catalogue.ts'
import {
  type AppliedManifest,
  asApplied,
  type Delivery,
  type ManifestRule,
} from '../../plan/rules/manifest/support/rule.ts'
import type { CheckedObject, CheckFinding, CheckResult } from './result.ts'

const SKIP_ANNOTATION = 'shipstep/skip-rules'
const NO_OBJECTS =
  'No Kubernetes object was found. Check the paths, and that whatever renders them succeeded.'

export interface CheckOptions extends Omit<Delivery, 'application'> {
  /** The file with the Application that syncs the input. If it is given, the applier is Argo CD. */
  applications?: ManifestSet
  skip: string[]
  /** Findings about the project or the live cluster, which manifests alone cannot show. */
  projectFindings?: Finding[]
  /** Findings from an API server, or from a comparison with the older state. */
  otherFindings?: Finding[]
}

interface Candidate {
  finding: Finding
  subject: AppliedManifest | undefined
}

export function checkManifests(input: ManifestSet, options: CheckOptions): CheckResult {
  const { applications, skip, projectFindings = [], otherFindings = [] } = options
  requireKnownRules(skip)
  const delivery = deliveryOf(options)
  const subjects = asApplied(input.manifests, delivery)
  const byKey = new Map(subjects.map((subject) => [keyOf(subject.id), subject]))
  const owners = asApplied(applications?.manifests ?? [], { ...delivery, followsApplications: false })

  const candidates = [
    ...projectFindings.map((finding) => withLocation(finding, byKey)),
    ...owners
      .filter(({ id }) => !byKey.has(keyOf(id)))
      .flatMap((owner) => findingsOfRules(APPLICATION_RULES, owner)),
    ...subjects.flatMap((subject) => findingsOfRules(MANIFEST_RULES, subject)),
    ...otherFindings.map((finding) => withLocation(finding, byKey)),
  ]
  const isSkipped = ({ finding, subject }: Candidate): boolean =>
    [...skip, ...rulesSkippedBy(subject)].includes(finding.rule)
  const findings = candidates
    .filter((candidate) => !isSkipped(candidate))
    .map(({ finding }) => toCheckFinding(finding))
  const hidden = candidates
    .slice(0, projectFindings.length)
    .filter((it) => isSkipped(it) && isBlocker(it.finding))

  const problems = input.problems.map(({ file, line = null, message }) => ({ file, line, message }))
  const isEmptinessExplained = problems.length > 0 || findings.some(({ rule }) => rule === 'helmfile-renders')
  return {
    applier: delivery.applier,
    objects: subjects.map(toCheckedObject),
    findings,
    problems:
      subjects.length > 0 || isEmptinessExplained
        ? problems
        : [{ file: null, line: null, message: NO_OBJECTS }],
    skippedFiles: input.skipped,
    skippedFindings: candidates.length - findings.length,
    skippedBlockers: hidden.length > 0 ? [...new Set(hidden.map(({ finding }) => finding.rule))] : undefined,
  }
}

export function deliveryOf({
  applier,
  namespace,
  applications,
  followsApplications,
  kubeVersion,
}: CheckOptions): Delivery {
  const application = applications && soleApplication(applications)
  return {
    applier: application ? 'argocd' : applier,
    namespace,
    application,
    followsApplications,
    kubeVersion,
  }
}

/** Returns 1 rather than 2 for an incomplete check, because it may have missed findings. */
export function exitCodeOf({ problems, findings }: CheckResult, failOn: Severity): 0 | 1 | 2 {
  if (problems.length > 0) return 1
  return findings.some(
    ({ severity, coveredBy }) => !coveredBy && (severity === 'error' || failOn === 'warning'),
  )
    ? 2
    : 0
}

function findingsOfRules(rules: ManifestRule[], subject: AppliedManifest): Candidate[] {
  const { file, line, lineOf } = subject.source
  return rules.flatMap((rule) =>
    rule.check(subject).map(({ at = [], ...fault }) => ({
      finding: { rule: rule.id, ...fault, file, line: lineOf?.(at) ?? line, object: subject.id },
      subject,
    })),
  )
}

function withLocation(finding: Finding, byKey: Map<string, AppliedManifest>): Candidate {
  const { object } = finding
  const subject = object && (byKey.get(keyOf(object)) ?? findIgnoringNamespace(object, byKey))
  const { file = finding.file, line } = finding.line === undefined ? (subject?.source ?? finding) : finding
  return { finding: { ...finding, file, line }, subject }
}

function toCheckFinding(finding: Finding): CheckFinding {
  return { ...summarizeFinding(finding), file: finding.file ?? null, line: finding.line ?? null }
}

/** Finds a cluster-scoped object that the offline check, which has to guess a kind's scope, has put in a namespace. */
function findIgnoringNamespace(
  object: ObjectId,
  byKey: Map<string, AppliedManifest>,
): AppliedManifest | undefined {
  return [...byKey.values()].find(({ id }) => keyOf({ ...id, namespace: '' }) === keyOf(object))
}

function rulesSkippedBy(subject: AppliedManifest | undefined): string[] {
  const list = subject?.manifest.metadata.annotations?.[SKIP_ANNOTATION] ?? ''
  return list.split(',').map((id) => id.trim())
}

function toCheckedObject({
  source,
  id,
  mode,
  annotationBytes,
  largestFields,
}: AppliedManifest): CheckedObject {
  const headroom = ANNOTATION_LIMIT - annotationBytes
  const size = { annotationBytes, fits: headroom >= 0, headroom, largestFields }
  return { file: source.file, line: source.line, ...namesOf(id), mode, ...size }
}

function namesOf({ kind, namespace, name }: ObjectId): Omit<ObjectId, 'group'> {
  return { kind, namespace, name }
}
