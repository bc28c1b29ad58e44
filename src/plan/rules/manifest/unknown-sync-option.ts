import { distance } from 'fastest-levenshtein'
import { ownSyncOptions, SYNC_OPTIONS_ANNOTATION } from '../../../clients/argocd/apply-mode.ts'
import { parseDeclaredApplication } from '../../../clients/argocd/declared-application.ts'
import type { DocumentPath } from '../../../objects/manifests/documents.ts'
import type { ManifestRule, ManifestVerdict } from './support/rule.ts'

const SWITCHES = [
  'ApplyOutOfSyncOnly',
  'ClientSideApplyMigration',
  'CreateNamespace',
  'Delete',
  'FailOnSharedResource',
  'Force',
  'Prune',
  'PruneLast',
  'Replace',
  'RespectIgnoreDifferences',
  'ServerSideApply',
  'SkipDryRunOnMissingResource',
  'Validate',
]

// The sync options of Argo CD 3.5. A value that only spells out the default is harmless, so it counts as known.
const KNOWN = [
  ...SWITCHES.flatMap((name) => [`${name}=true`, `${name}=false`]),
  ...['Delete', 'Prune'].map((name) => `${name}=confirm`),
  ...['foreground', 'background', 'orphan'].map((policy) => `PrunePropagationPolicy=${policy}`),
]

const WELL_KNOWN_MISTAKES = new Map([
  [
    'DisableClientSideApplyMigration=true',
    'Delete it. It comes from a mistake in the Argo CD documentation.',
  ],
  [
    'ServerSideDiff=true',
    "Move it to the Application's metadata.annotations:\nargocd.argoproj.io/compare-options: ServerSideDiff=true",
  ],
])

export const unknownSyncOption: ManifestRule = {
  id: 'unknown-sync-option',
  check({ manifest }) {
    const { syncOptions = [], syncPolicyPath = [] } = parseDeclaredApplication(manifest) ?? {}
    return [
      ...syncOptions.flatMap((option, index) =>
        checkSyncOption(option, [...syncPolicyPath, 'syncOptions', index]),
      ),
      ...ownSyncOptions(manifest.metadata.annotations).flatMap((option) =>
        checkSyncOption(option, ['metadata', 'annotations', SYNC_OPTIONS_ANNOTATION]),
      ),
    ]
  },
}

function checkSyncOption(written: unknown, at: DocumentPath): ManifestVerdict[] {
  const option = typeof written === 'string' ? written : JSON.stringify(written)
  const isTemplate = typeof written === 'string' && written.includes('{{')
  if (isTemplate || KNOWN.includes(option)) return []
  const message = `Argo CD does not know the sync option ${JSON.stringify(written)}, and does not act on it.`
  const fix = WELL_KNOWN_MISTAKES.get(option) ?? spellingFix(option)
  // An option that resembles none may come from a later Argo CD.
  if (!fix) return [{ severity: 'warning', message, fix: 'Delete it, unless your Argo CD documents it.', at }]
  return [{ severity: 'error', message, fix, at }]
}

function spellingFix(option: string): string | undefined {
  const meant = option.split(',').map(nearest)
  if (meant.includes(undefined)) return undefined
  return `Write exactly${meant.length > 1 ? ', as separate entries' : ''}:\n${meant.join('\n')}`
}

function nearest(option: string): string | undefined {
  const letters = (text: string): string => text.toLowerCase().replace(/[^a-z]/g, '')
  const nameOf = (text: string): string => letters(text.split(/[=:]/)[0] ?? '')
  const gap = (known: string): number => distance(letters(known), letters(option))
  return KNOWN.filter((known) => distance(nameOf(known), nameOf(option)) <= 2 || gap(known) <= 2).sort(
    (a, b) => gap(a) - gap(b),
  )[0]
}
