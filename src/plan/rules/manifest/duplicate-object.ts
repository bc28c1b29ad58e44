import { isHook } from '../../../objects/manifests/shape.ts'
import type { Rule } from './support/rule.ts'

export const duplicateObject: Rule = {
  id: 'duplicate-object',
  check({ twin, manifest }) {
    // One hook may be written once for each event.
    if (!twin || isHook(manifest.metadata)) return []
    return [
      {
        severity: 'warning',
        message: `It is also defined at ${twin.file}:${twin.line}, and only one of the two takes effect.`,
        fix: 'Delete or rename one of them.',
      },
    ]
  },
}
