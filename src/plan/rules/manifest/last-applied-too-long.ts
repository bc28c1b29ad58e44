import { ownAnnotations } from '../../../objects/fields/annotation-size.ts'
import { ANNOTATION_LIMIT, annotationBytes } from '../../../objects/object.ts'
import { formatBytes } from '../../../util/text.ts'
import { describeLargestFields, serverSideFix } from './support/fixes.ts'
import type { ManifestRule } from './support/rule.ts'

export const lastAppliedTooLong: ManifestRule = {
  id: 'last-applied-too-long',
  check(subject) {
    const excess = subject.annotationBytes - ANNOTATION_LIMIT
    if (subject.mode !== 'client-side' || excess <= 0) return []
    // Server-side apply would not help here, and `annotations-too-long` reports it.
    if (annotationBytes(ownAnnotations(subject.manifest)) > ANNOTATION_LIMIT) return []
    const message = `A client-side apply will fail with "Too long": it stores ${formatBytes(subject.annotationBytes)} of annotations, ${formatBytes(excess)} over the limit. ${describeLargestFields(subject)}`
    return [{ severity: 'error', message, fix: serverSideFix(subject) }]
  },
}
