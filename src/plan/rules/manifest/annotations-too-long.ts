import { ownAnnotations } from '../../../objects/fields/annotation-size.ts'
import { ANNOTATION_LIMIT, annotationBytes, LAST_APPLIED } from '../../../objects/object.ts'
import { formatBytes } from '../../../util/text.ts'
import { editFix, jqPath } from './support/fixes.ts'
import type { ManifestRule } from './support/rule.ts'

export const annotationsTooLong: ManifestRule = {
  id: 'annotations-too-long',
  check(subject) {
    const { manifest, mode, delivery } = subject
    // A last-applied annotation left in the manifest is replaced or dropped only for kubectl.
    const isReplaced = mode === 'client-side' || delivery.applier === 'kubectl-ssa'
    const annotations = isReplaced ? ownAnnotations(manifest) : (manifest.metadata.annotations ?? {})
    const total = annotationBytes(annotations)
    if (total <= ANNOTATION_LIMIT) return []

    const [largest] = Object.entries(annotations).reduce((a, b) => (b[1].length > a[1].length ? b : a))
    const at = ['metadata', 'annotations', largest]
    const advice =
      largest === LAST_APPLIED
        ? 'Delete that annotation: it is a leftover of an export.'
        : 'Keep that content elsewhere, such as in a ConfigMap, then delete the annotation.'
    return [
      {
        severity: 'error',
        message: `Its own annotations take ${formatBytes(total)}, ${formatBytes(total - ANNOTATION_LIMIT)} over the limit, so server-side apply fails too. The largest is ${JSON.stringify(largest)}.`,
        fix: editFix(subject, advice, `del(${jqPath(at)})`),
        at,
      },
    ]
  },
}
