import { distance } from 'fastest-levenshtein'
import { parseDeclaredApplication } from '../../../clients/argocd/declared-application.ts'
import type { Manifest } from '../../../objects/object.ts'
import { valueAt } from '../../../objects/value-at.ts'
import type { ManifestRule, ManifestVerdict } from './support/rule.ts'

const PREFIX = 'argocd.argoproj.io/'
const KEYS = [
  'compare-options',
  'hook',
  'hook-delete-policy',
  'manifest-generate-paths',
  'sync-options',
  'sync-wave',
].map((name) => `${PREFIX}${name}`)
const LISTED_VALUES = new Map([
  [`${PREFIX}hook`, ['PreSync', 'Sync', 'PostSync', 'SyncFail', 'PreDelete', 'PostDelete', 'Skip']],
  [`${PREFIX}hook-delete-policy`, ['HookSucceeded', 'HookFailed', 'BeforeHookCreation']],
])

export const argoCdTypo: ManifestRule = {
  id: 'argocd-typo',
  check: ({ manifest }) => [
    ...misplacedOptions(manifest),
    ...Object.entries(manifest.metadata.annotations ?? {}).flatMap(([key, value]) =>
      checkAnnotation(key, value),
    ),
  ],
}

function misplacedOptions(manifest: Manifest): ManifestVerdict[] {
  const policy = parseDeclaredApplication(manifest)?.syncPolicyPath
  if (!policy) return []
  const spec = policy.slice(0, -1)
  return [spec, [...spec, 'source'], [...spec, 'destination'], [...policy, 'automated']]
    .map((parent) => [...parent, 'syncOptions'])
    .filter((at) => valueAt(manifest, at) !== undefined)
    .map((at) => ({
      severity: 'warning',
      message: `Argo CD ignores ${at.join('.')}.`,
      fix: `Move it to ${policy.join('.')}.syncOptions.`,
      at,
    }))
}

function checkAnnotation(key: string, value: string): ManifestVerdict[] {
  const fault = (message: string, fix: string): ManifestVerdict[] => [
    { severity: 'warning', message, fix, at: ['metadata', 'annotations', key] },
  ]
  if (!KEYS.includes(key)) {
    const meant = KEYS.find(
      (known) => Math.abs(known.length - key.length) <= 2 && distance(known, key.toLowerCase()) <= 2,
    )
    return meant ? fault(`Argo CD ignores the annotation ${key}.`, `Write exactly:\n${meant}`) : []
  }
  // The value is a placeholder that some other tool has yet to fill in.
  if (/\{\{|\$[({]/.test(value)) return []
  if (key === `${PREFIX}sync-wave` && !/^[+-]?\d+$/.test(value))
    return fault(
      `The sync wave ${JSON.stringify(value)} is no whole number, so Argo CD ignores it.`,
      'Write a whole number, in quotes.',
    )
  const known = LISTED_VALUES.get(key)
  const unknown = value
    .split(',')
    .map((word) => word.trim())
    .filter((word) => word && known && !known.includes(word))
  return unknown.flatMap((word) =>
    fault(`Argo CD does not know ${JSON.stringify(word)} in ${key}.`, `Write one of ${known?.join(', ')}.`),
  )
}
