import { ownAnnotations } from '../../../objects/fields/annotation-size.ts'
import { ANNOTATION_LIMIT, annotationBytes } from '../../../objects/object.ts'
import { serverSideFix } from './support/fixes.ts'
import { bytes, type Rule } from './support/rule.ts'
import { whatTakesTheSpace } from './support/space.ts'

export const lastAppliedTooLong: Rule = {
  id: 'last-applied-too-long',
  check(subject) {
    const excess = subject.annotationBytes - ANNOTATION_LIMIT
    if (subject.mode !== 'client-side' || excess <= 0) return []
    // Server-side apply would not help, and annotations-too-long says so.
    if (annotationBytes(ownAnnotations(subject.manifest)) > ANNOTATION_LIMIT) return []
    const message = `A client-side apply will fail with "Too long": it stores ${bytes(subject.annotationBytes)} of annotations, ${bytes(excess)} over the limit. ${whatTakesTheSpace(subject)}`
    return [{ severity: 'error', message, fix: serverSideFix(subject) }]
  },
}
