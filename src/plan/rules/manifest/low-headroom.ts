import { ANNOTATION_LIMIT } from '../../../objects/object.ts'
import { serverSideFix } from './support/fixes.ts'
import { bytes, type Rule } from './support/rule.ts'
import { whatTakesTheSpace } from './support/space.ts'

// Real CRDs have gone from 79% of the limit to over it in one release.
const SAFE_HEADROOM = ANNOTATION_LIMIT / 4

export const lowHeadroom: Rule = {
  id: 'low-headroom',
  check(subject) {
    const headroom = ANNOTATION_LIMIT - subject.annotationBytes
    if (subject.mode !== 'client-side' || headroom < 0 || headroom >= SAFE_HEADROOM) return []
    const message = `A client-side apply stores ${bytes(subject.annotationBytes)} of annotations, only ${bytes(headroom)} under the limit. ${whatTakesTheSpace(subject)}`
    return [{ severity: 'warning', message, fix: serverSideFix(subject) }]
  },
}
