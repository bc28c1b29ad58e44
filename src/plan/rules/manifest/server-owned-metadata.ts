import { valueAt } from '../../../objects/value-at.ts'
import { editFix } from './support/fixes.ts'
import { type ManifestRule, serverSideSeverity } from './support/rule.ts'

// When the server refuses each server-owned field. It ignores creationTimestamp, generation and selfLink.
const REFUSALS = {
  managedFields: 'always',
  uid: 'unless that very object exists',
  resourceVersion: 'once the object has changed',
  deletionTimestamp: 'once the object exists',
  deletionGracePeriodSeconds: 'once the object exists',
}

export const serverOwnedMetadata: ManifestRule = {
  id: 'server-owned-metadata',
  check(subject) {
    const left = Object.entries(REFUSALS).filter(
      ([field]) => (valueAt(subject.manifest.metadata, [field]) ?? '') !== '',
    )
    if (!left[0]) return []
    const refusals = left.map(([field, when]) => `metadata.${field} (${when})`)
    const paths = left.map(([field]) => `.metadata.${field}`).join(', ')
    return [
      {
        severity: serverSideSeverity(subject),
        message: `It carries metadata that belongs to the server. Server-side apply rejects ${refusals.join(', ')}.`,
        fix: editFix(subject, `Delete ${paths}.`, `del(${paths})`),
        at: ['metadata', left[0][0]],
      },
    ]
  },
}
