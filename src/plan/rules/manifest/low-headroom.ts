import { ANNOTATION_LIMIT } from '../../../objects/object.ts'
import { formatBytes } from '../../../util/text.ts'
import { describeLargestFields, serverSideFix } from './support/fixes.ts'
import type { ManifestRule } from './support/rule.ts'

// Real CRDs have gone from 79% of the limit to over it in one release.
const SAFE_HEADROOM = ANNOTATION_LIMIT / 4

export const lowHeadroom: ManifestRule = {
  id: 'low-headroom',
  check(subject) {
    const headroom = ANNOTATION_LIMIT - subject.annotationBytes
    if (subject.mode !== 'client-side' || headroom < 0 || headroom >= SAFE_HEADROOM) return []
    const message = `A client-side apply stores ${formatBytes(subject.annotationBytes)} of annotations, only ${formatBytes(headroom)} under the limit. ${describeLargestFields(subject)}`
    return [{ severity: 'warning', message, fix: serverSideFix(subject) }]
  },
}
