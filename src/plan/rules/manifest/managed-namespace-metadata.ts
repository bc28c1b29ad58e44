import { parseDeclaredApplication } from '../../../clients/argocd/declared-application.ts'
import { isRecord } from '../../../objects/object.ts'
import { valueAt } from '../../../objects/value-at.ts'
import { shellCommand } from '../../../util/text.ts'
import type { ManifestRule } from './support/rule.ts'

export const managedNamespaceMetadata: ManifestRule = {
  id: 'managed-namespace-metadata',
  check({ manifest }) {
    const application = parseDeclaredApplication(manifest)
    // Without this option Argo CD does not touch the Namespace.
    if (!application?.syncOptions.includes('CreateNamespace=true')) return []
    const at = [...application.syncPolicyPath, 'managedNamespaceMetadata']
    if (!isRecord(valueAt(manifest, at))) return []
    const namespace = application.destinationNamespace ?? 'NAMESPACE'
    const view = shellCommand(['kubectl', 'apply', 'view-last-applied', `namespace/${namespace}`])
    return [
      {
        severity: 'warning',
        message: `managedNamespaceMetadata applies Namespace ${namespace} server-side. That deletes the labels and annotations that a client-side apply set and that it does not list, such as Pod Security labels.`,
        fix: `Copy into it the labels and annotations that this prints, then skip the rule for this object:\n${view}`,
        at,
      },
    ]
  },
}
