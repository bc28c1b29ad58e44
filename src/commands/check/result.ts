import type { ApplyMode } from '../../clients/argocd/apply-mode.ts'
import type { FieldSize } from '../../objects/fields/annotation-size.ts'
import type { FindingSummary } from '../../plan/model/finding.ts'
import type { ApplierName } from '../../plan/rules/manifest/support/rule.ts'

export interface CheckedObject {
  file: string
  line: number
  kind: string
  namespace: string
  name: string
  mode: ApplyMode
  /** `annotationBytes`, `fits` and `headroom` describe a client-side apply, whatever the mode. */
  annotationBytes: number
  fits: boolean
  headroom: number
  largestFields: FieldSize[]
}

/** The file and the line are null where a finding is about no file. */
export interface CheckFinding extends FindingSummary {
  file: string | null
  line: number | null
}

/** Input that could not be checked, which makes the check incomplete. */
export interface Problem {
  file: string | null
  line: number | null
  message: string
}

export interface CheckResult {
  applier: ApplierName
  objects: CheckedObject[]
  findings: CheckFinding[]
  problems: Problem[]
  skippedFiles: number
  skippedFindings: number
  /** The rules of skipped findings that will still block `up`. */
  skippedBlockers?: string[]
}
