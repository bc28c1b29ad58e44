import { isHook } from '../../../objects/manifests/shape.ts'
import type { ManifestRule } from './support/rule.ts'

export const duplicateObject: ManifestRule = {
  id: 'duplicate-object',
  check({ firstDefinition, manifest }) {
    // One hook may be written once for each event.
    if (!firstDefinition || isHook(manifest.metadata)) return []
    return [
      {
        severity: 'warning',
        message: `It is also defined at ${firstDefinition.file}:${firstDefinition.line}, and only one of the two takes effect.`,
        fix: 'Delete or rename one of them.',
      },
    ]
  },
}
