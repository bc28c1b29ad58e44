import type { ApplyMode } from '../argocd/apply-mode.ts'
import type { Share } from '../fields/annotation-size.ts'
import type { Severity } from '../rules/manifest/support/rule.ts'
import type { Applier } from '../rules/manifest/support/subject.ts'

export interface CheckedObject {
  file: string
  line: number
  kind: string
  namespace: string
  name: string
  mode: ApplyMode
  /** This and the next two describe a client-side apply, whatever the mode. */
  annotationBytes: number
  fits: boolean
  headroom: number
  largestFields: Share[]
}

/** Null where a finding is about no file or no object. */
export interface Finding {
  rule: string
  severity: Severity
  message: string
  fix: string
  file: string | null
  line: number | null
  kind: string | null
  namespace: string | null
  name: string | null
}

/** Why the check is incomplete. */
export interface Problem {
  file: string | null
  line: number | null
  message: string
}

export interface CheckResult {
  applier: Applier
  objects: CheckedObject[]
  findings: Finding[]
  problems: Problem[]
  skippedFiles: number
  skippedFindings: number
}
