import { InvalidArgumentError } from 'commander'
import type { Severity } from '../../plan/model/finding.ts'
import {
  choice,
  duration,
  type Flag,
  group,
  parsed,
  repeatable,
  text,
  toggle,
  togglePair,
  withDefault,
} from './flag.ts'

// The flags that several commands share.

const MAX_CONCURRENCY = 64

function concurrencyLimit(usage: string, description: string, least: number): Flag<number | undefined> {
  return parsed(usage, description, (value) => {
    const limit = Number(value)
    if (/^(0|[1-9]\d*)$/.test(value) && limit >= least && limit <= MAX_CONCURRENCY) return limit
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${MAX_CONCURRENCY}.`)
  })
}

export function outputFlag<const Format extends string = never>(
  ...formats: Format[]
): Flag<'text' | 'json' | Format> {
  return withDefault(
    choice('-o, --output <format>', 'format of the result', ['text', 'json', ...formats]),
    'text',
  )
}

export function kubeVersionFlag(description: string): Flag<string | undefined> {
  return parsed('--kube-version <version>', description, (value) => {
    const minor = /^v?(1\.\d+)(\.\S*)?$/.exec(value)?.[1]
    if (minor) return minor
    throw new InvalidArgumentError('Give a version of Kubernetes, such as 1.34.')
  })
}

export function syncConcurrencyFlag(fallback: string): Flag<number | undefined> {
  const description = `releases synced at once, or 0 for no limit (default: ${fallback})`
  return concurrencyLimit('--sync-concurrency <n>', description, 0)
}

export const dryRun = toggle('--dry-run', 'show what would be done, and write nothing')
export const upgrades = text(
  '--upgrades <dir>',
  "folder of upgrade modules (default: ./upgrades, else the package's own)",
)
export const lockTimeout = duration('--lock-timeout <duration>', 'how long to wait for another run', '0')
export const concurrency = concurrencyLimit('--concurrency <n>', 'objects patched at once (default: 8)', 1)
export const atRisk = choice(
  '--at-risk <policy>',
  'what to do with fields that the next apply would delete (default: keep)',
  ['keep', 'prune', 'fail'],
)
export const helmBinary = text('-b, --helm-binary <path>', 'the Helm to use')
export const forceConflicts = toggle(
  '--force-conflicts',
  'let charts overwrite fields that other clients have set',
)
export const accept = repeatable('--accept <rule[=object]>', 'let a finding pass, and record that')
export const failOnFlag = (help: string): Flag<Severity> =>
  withDefault(choice('--fail-on <severity>', help, ['error', 'warning']), 'error')
export const failOn = failOnFlag('the lowest severity of a finding that blocks')
export const plan = text('--plan <file>', 'refuse any change that this reviewed output of plan -o json lacks')
export const changedOnly = toggle('--changed-only', 'skip each release that renders what is deployed')
export const sync = toggle('--no-sync', 'do not run helmfile sync')
const threshold = text(
  '--threshold <size>',
  'select objects whose last-applied annotation is larger (default: 128Ki)',
)
const manager = text('--manager <name>', 'who applies these objects next, as named in their managedFields')

export const GLOBAL_FLAGS = {
  kubeconfig: text(
    '--kubeconfig <file>',
    'default: $KUBECONFIG, ~/.kube/config, then in-cluster credentials',
  ),
  context: text('--context <name>', 'default: the current context'),
  stateNamespace: withDefault(
    text('--state-namespace <name>', 'where shipstep keeps its records, its lock and its backups'),
    'shipstep',
  ),
  requestTimeout: duration('--request-timeout <duration>', 'time limit of one API request', '60s'),
  debug: toggle('--debug', "show stack traces, and all of helmfile's output"),
}

export const REPORT_FLAGS = {
  diff: toggle('--diff', 'show each changed field, with its old and new value'),
  output: outputFlag('markdown'),
}

/** The flags that say which releases are meant. */
export const RELEASE_FLAGS = group('helmfile', {
  file: text('-f, --file <path>', "helmfile, or folder of them (default: helmfile's own)"),
  environment: text('-e, --environment <name>', 'helmfile environment'),
  helmBinary,
  releaseSelector: repeatable('-l, --release-selector <selector>', 'select releases, such as name=ingress'),
  includeNeeds: toggle('--include-needs', 'also take the releases that the selected ones need'),
  includeTransitiveNeeds: toggle(
    '--include-transitive-needs',
    'also take the releases that they need indirectly',
  ),
  stateValuesSet: repeatable('--state-values-set <key=value>', 'as in helmfile'),
  stateValuesSetString: repeatable('--state-values-set-string <key=value>', 'as in helmfile'),
  stateValuesFile: repeatable('--state-values-file <path>', 'as in helmfile'),
})

export const HELMFILE_FLAGS = {
  ...RELEASE_FLAGS,
  ...group('helmfile', {
    skipDeps: toggle('--skip-deps', 'neither update repositories nor build dependencies'),
    syncArg: repeatable('--sync-arg <flag>', 'one more flag for Helm, as --sync-arg=--flag=value'),
    forceConflicts,
    skipCrds: toggle('--skip-crds', "leave the charts' crds/ alone"),
  }),
}

export const ARGO_CD_FLAGS = group('Argo CD', {
  argocdContext: text('--argocd-context <name>', "the context of Argo CD's cluster, if that is another"),
  argocdDestination: repeatable(
    '--argocd-destination <cluster>',
    'the name or URL by which Argo CD knows this cluster',
  ),
  argocdNamespace: repeatable('--argocd-namespace <name>', 'look for Applications only here'),
  ownApplication: text(
    '--own-application <name>',
    'the Application that runs this as a hook, which is never waited for',
  ),
})

/** The flags of the commands that follow an Application to what it renders. */
export const FOLLOWING_FLAGS = {
  ...ARGO_CD_FLAGS,
  ...group('Argo CD', {
    repo: repeatable('--repo <url=dir>', "a local clone of an Application's Git repository"),
  }),
}

/** The flags of `scan` and `fix`. There `-l` selects objects, as in kubectl, so the release selector has no short form. */
export const SELECTION_FLAGS = {
  ...group('Selection', {
    threshold,
    kind: repeatable('--kind <kind>', 'a kind as kubectl get takes it, or all (default: crd, configmap)'),
    namespace: repeatable('-n, --namespace <name>', 'look only in this namespace'),
    selector: text(
      '-l, --selector <labels>',
      'label selector of objects; for releases, use --release-selector',
    ),
    includeStripped: toggle(
      '--include-stripped',
      'also select objects that lost the annotation but are still owned client-side',
    ),
    manager,
  }),
  ...HELMFILE_FLAGS,
  ...group('helmfile', {
    releaseSelector: repeatable('--release-selector <selector>', 'select releases, such as name=ingress'),
  }),
  ...ARGO_CD_FLAGS,
}

export const VERSION_FLAGS = {
  to: text('--to <version>', 'the version to upgrade to (default: that of the newest module)'),
  from: text('--from <version>', 'the deployed version, for a cluster that has none on record yet'),
  phase: choice('--phase <phase>', 'run only the steps before or after the sync', ['pre', 'post']),
  recordVersion: toggle(
    '--record-version',
    'finish the upgrade even if --release-selector leaves releases out',
  ),
  sync,
}

export const TIME_LIMIT_FLAGS = {
  ...group('Time limits (0 for none)', {
    stepTimeout: duration('--step-timeout <duration>', 'of each step', '30m'),
    syncTimeout: duration('--sync-timeout <duration>', 'of helmfile sync', '1h'),
  }),
  lockTimeout,
}

export const VERIFY_LIMIT_FLAGS = group('Verification', {
  verifyTimeout: duration(
    '--verify-timeout <duration>',
    'how long the releases may take to become healthy',
    '10m',
  ),
  settle: duration('--settle <duration>', 'how long they must then stay healthy, at least', '30s'),
})

export const VERIFY_FLAGS = {
  ...group('Verification', {
    verify: togglePair('verify', {
      on: 'wait until the releases are healthy, and fail if they are not (default: if Helm is called)',
      off: 'do not wait for that',
    }),
  }),
  ...VERIFY_LIMIT_FLAGS,
}

/** The flags of the commands that deploy to a live cluster. */
export const SAFETY_FLAGS = {
  failOn,
  ...VERIFY_FLAGS,
  ...group('Verification', {
    rollbackOnFailure: toggle(
      '--rollback-on-failure',
      'roll back a run that fails or is unhealthy, and verify that',
    ),
  }),
}

/** The flags of every command that plans or runs a sync of the helmfile. */
export const UPGRADE_FLAGS = {
  accept,
  upgrades,
  ...group('Repairs', { threshold, concurrency, atRisk, manager }),
  ...TIME_LIMIT_FLAGS,
  ...HELMFILE_FLAGS,
  ...group('helmfile', {
    syncConcurrency: syncConcurrencyFlag('1'),
    skipPreview: toggle('--skip-preview', 'do not render before the pre steps, nor dry-run the apply'),
  }),
  ...FOLLOWING_FLAGS,
}
