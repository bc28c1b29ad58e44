import { ShipstepError } from '../errors.ts'
import { annotationsTooLong } from './manifest/annotations-too-long.ts'
import { appWideReplace } from './manifest/app-wide-replace.ts'
import { dataTooLarge } from './manifest/data-too-large.ts'
import { duplicateListKey } from './manifest/duplicate-list-key.ts'
import { lastAppliedTooLong } from './manifest/last-applied-too-long.ts'
import { lowHeadroom } from './manifest/low-headroom.ts'
import { managedNamespaceMetadata } from './manifest/managed-namespace-metadata.ts'
import { migrationDisabled } from './manifest/migration-disabled.ts'
import { namespaceMismatch } from './manifest/namespace-mismatch.ts'
import { serverOwnedMetadata } from './manifest/server-owned-metadata.ts'
import type { Rule, Severity } from './manifest/support/rule.ts'
import { unknownSyncOption } from './manifest/unknown-sync-option.ts'

export const APPLICATION_RULES: Rule[] = [
  unknownSyncOption,
  appWideReplace,
  migrationDisabled,
  managedNamespaceMetadata,
]

export const MANIFEST_RULES: Rule[] = [
  lastAppliedTooLong,
  lowHeadroom,
  annotationsTooLong,
  dataTooLarge,
  duplicateListKey,
  serverOwnedMetadata,
  namespaceMismatch,
  ...APPLICATION_RULES,
]

/** Rules about the project and the live cluster. Their findings are made by the pre-flight of `up`. */
export const PROJECT_RULES: Record<string, Severity> = {
  'module-loads': 'error',
  'helmfile-renders': 'error',
  'helm-settings': 'error',
  'other-cluster': 'error',
  'missing-permission': 'error',
  'stuck-release': 'error',
  'atomic-adoption': 'error',
  'not-adoptable': 'error',
  'apply-conflict': 'error',
  'invalid-object': 'error',
  'crd-update': 'error',
  'fields-at-risk': 'warning',
  'not-previewed': 'warning',
}

export const RULE_IDS = [...MANIFEST_RULES.map(({ id }) => id), ...Object.keys(PROJECT_RULES)]

export function requireKnownRules(ids: string[]): void {
  const unknown = ids.filter((id) => !RULE_IDS.includes(id))
  if (unknown.length === 0) return
  throw new ShipstepError(
    `--skip names no rule: ${unknown.join(', ')}.`,
    `The rules are ${RULE_IDS.join(', ')}.`,
  )
}
