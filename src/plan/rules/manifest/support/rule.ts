import type { DocumentPath } from '../../../../objects/manifests/documents.ts'
import { withCommas } from '../../../../util/text.ts'
import type { Finding, Severity } from '../../finding.ts'
import type { Subject } from './subject.ts'

export interface Fault extends Pick<Finding, 'severity' | 'message' | 'fix'> {
  /** The field to point at, if not the whole object. */
  at?: DocumentPath
}

export interface Rule {
  id: string
  check(subject: Subject): Fault[]
}

/** What only server-side apply refuses is an error under it, and a warning until the object moves to it. */
export function serverSideSeverity({ mode }: Subject): Severity {
  return mode === 'server-side' ? 'error' : 'warning'
}

export function bytes(amount: number): string {
  return `${withCommas(amount)} ${amount === 1 ? 'byte' : 'bytes'}`
}
