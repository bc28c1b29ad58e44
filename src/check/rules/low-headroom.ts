import { ANNOTATION_LIMIT } from '../../fields/object.ts'
import { serverSideFix } from '../fixes.ts'
import { bytes, type Rule } from '../rule.ts'
import { whatTakesTheSpace } from '../space.ts'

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
