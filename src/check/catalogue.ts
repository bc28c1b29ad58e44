import { ShipstepError } from '../errors.ts'
import type { Rule, Severity } from './rule.ts'
import { annotationsTooLong } from './rules/annotations-too-long.ts'
import { appWideReplace } from './rules/app-wide-replace.ts'
import { dataTooLarge } from './rules/data-too-large.ts'
import { duplicateListKey } from './rules/duplicate-list-key.ts'
import { lastAppliedTooLong } from './rules/last-applied-too-long.ts'
import { lowHeadroom } from './rules/low-headroom.ts'
import { managedNamespaceMetadata } from './rules/managed-namespace-metadata.ts'
import { migrationDisabled } from './rules/migration-disabled.ts'
import { namespaceMismatch } from './rules/namespace-mismatch.ts'
import { serverOwnedMetadata } from './rules/server-owned-metadata.ts'
import { unknownSyncOption } from './rules/unknown-sync-option.ts'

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
