import { editFix } from './support/fixes.ts'
import type { ManifestRule } from './support/rule.ts'

export const namespaceMismatch: ManifestRule = {
  id: 'namespace-mismatch',
  check(subject) {
    const { applier, namespace } = subject.delivery
    // For Helm and Argo CD the namespace is only a default.
    const isEnforced = applier.startsWith('kubectl') && subject.source.defaultNamespace === undefined
    if (!isEnforced || !namespace || ['', namespace].includes(subject.id.namespace)) return []
    return [
      {
        severity: 'error',
        message: `kubectl refuses it, because it names another namespace than -n ${namespace}.`,
        fix: editFix(subject, 'Leave out -n, or delete metadata.namespace.', 'del(.metadata.namespace)'),
        at: ['metadata', 'namespace'],
      },
    ]
  },
}
