import { InvalidArgumentError, Option } from 'commander'
import { messageWithHint } from '../util/errors.ts'
import { parseDuration } from '../util/units.ts'

const MAX_CONCURRENCY = 64

function group(heading: string, options: Option[]): Option[] {
  return options.map((option) => option.helpGroup(`${heading}:`))
}

export function repeatable(flags: string, description: string): Option {
  return new Option(flags, `${description}; repeatable`)
    .argParser((value: string, earlier: string[]) => [...earlier, value])
    .default([], 'none')
}

function duration(flags: string, description: string, fallback: string): Option {
  const parse = (value: string): number => {
    try {
      return parseDuration(value)
    } catch (error) {
      throw new InvalidArgumentError(messageWithHint(error))
    }
  }
  return new Option(flags, description).argParser(parse).default(parseDuration(fallback), fallback)
}

function concurrency(flags: string, description: string, least = 1): Option {
  return new Option(flags, description).argParser((value) => {
    if (/^(0|[1-9]\d*)$/.test(value) && Number(value) >= least && Number(value) <= MAX_CONCURRENCY)
      return Number(value)
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${MAX_CONCURRENCY}.`)
  })
}

export const output = (...formats: string[]): Option =>
  new Option('-o, --output <format>', 'format of the result')
    .choices(['text', 'json', ...formats])
    .default('text')
export const dryRun = (): Option => new Option('--dry-run', 'show what would be done, and write nothing')
export const upgradesFolder = (): Option =>
  new Option('--upgrades <dir>', "folder of upgrade modules (default: ./upgrades, else the package's own)")
export const lockTimeout = (): Option =>
  duration('--lock-timeout <duration>', 'how long to wait for another run', '0')
export const patchConcurrency = (): Option =>
  concurrency('--concurrency <n>', 'objects patched at once (default: 8)')
const threshold = (): Option =>
  new Option('--threshold <size>', 'select objects whose last-applied annotation is larger (default: 128Ki)')
const manager = (): Option =>
  new Option('--manager <name>', 'who applies these objects next, as named in their managedFields')
export const atRisk = (): Option =>
  new Option(
    '--at-risk <policy>',
    'what to do with fields that the next apply would delete (default: keep)',
  ).choices(['keep', 'prune', 'fail'])

const helmBinary = (): Option => new Option('-b, --helm-binary <path>', 'the Helm to use')
const forceConflicts = (): Option =>
  new Option('--force-conflicts', 'let charts overwrite fields that other clients have set')
const accept = (): Option => repeatable('--accept <rule[=object]>', 'let a finding pass, and record that')
export const diff = (): Option => new Option('--diff', 'show each changed field, with its old and new value')
export const reviewedPlan = (): Option =>
  new Option('--plan <file>', 'refuse any change that this reviewed output of plan -o json lacks')
export const kubeVersion = (description: string): Option =>
  new Option('--kube-version <version>', description).argParser((value) => {
    const minor = /^v?(1\.\d+)(\.\S*)?$/.exec(value)?.[1]
    if (minor) return minor
    throw new InvalidArgumentError('Give a version of Kubernetes, such as 1.34.')
  })
export const changedOnly = (): Option =>
  new Option('--changed-only', 'skip each release that renders what is deployed')
export const noSync = (): Option => new Option('--no-sync', 'do not run helmfile sync')

export const globalOptions = (): Option[] => [
  new Option('--kubeconfig <file>', 'default: $KUBECONFIG, ~/.kube/config, then in-cluster credentials'),
  new Option('--context <name>', 'default: the current context'),
  new Option(
    '--state-namespace <name>',
    'where shipstep keeps its records, its lock and its backups',
  ).default('shipstep'),
  duration('--request-timeout <duration>', 'time limit of one API request', '60s'),
  new Option('--debug', "show stack traces, and all of helmfile's output"),
]

export const selectionOptions = (): Option[] =>
  group('Selection', [
    threshold(),
    repeatable('--kind <kind>', 'a kind as kubectl get takes it, or all (default: crd, configmap)'),
    repeatable('-n, --namespace <name>', 'look only in this namespace'),
    new Option('-l, --selector <labels>', 'label selector of objects; for releases, use --release-selector'),
    new Option(
      '--include-stripped',
      'also select objects that lost the annotation but are still owned client-side',
    ),
    manager(),
  ])

/** What it takes to know which releases are meant. Where a command selects objects, `-l` is kubectl's. */
export const releaseOptions = ({ selectsObjects = false } = {}): Option[] =>
  group('helmfile', [
    new Option('-f, --file <path>', "helmfile, or folder of them (default: helmfile's own)"),
    new Option('-e, --environment <name>', 'helmfile environment'),
    helmBinary(),
    repeatable(
      `${selectsObjects ? '' : '-l, '}--release-selector <selector>`,
      'select releases, such as name=ingress',
    ),
    new Option('--include-needs', 'also take the releases that the selected ones need'),
    new Option('--include-transitive-needs', 'also take the releases that they need indirectly'),
    repeatable('--state-values-set <key=value>', 'as in helmfile'),
    repeatable('--state-values-set-string <key=value>', 'as in helmfile'),
    repeatable('--state-values-file <path>', 'as in helmfile'),
  ])

export const helmfileOptions = (use: { selectsObjects?: boolean } = {}): Option[] => [
  ...releaseOptions(use),
  ...group('helmfile', [
    new Option('--skip-deps', 'neither update repositories nor build dependencies'),
    repeatable('--sync-arg <flag>', 'one more flag for Helm, as --sync-arg=--flag=value'),
    forceConflicts(),
    new Option('--skip-crds', "leave the charts' crds/ alone"),
  ]),
]

export const argoCdOptions = (): Option[] =>
  group('Argo CD', [
    new Option('--argocd-context <name>', "the context of Argo CD's cluster, if that is another"),
    repeatable('--argocd-destination <cluster>', 'the name or URL by which Argo CD knows this cluster'),
    repeatable('--argocd-namespace <name>', 'look for Applications only here'),
    new Option(
      '--own-application <name>',
      'the Application that runs this as a hook, which is never waited for',
    ),
  ])

const followingOptions = (): Option[] => [
  ...argoCdOptions(),
  ...group('Argo CD', [repeatable('--repo <url=dir>', "a local clone of an Application's Git repository")]),
]

export const versionOptions = (): Option[] => [
  new Option('--to <version>', 'the version to upgrade to (default: that of the newest module)'),
  new Option('--from <version>', 'the deployed version, for a cluster that has none on record yet'),
  new Option('--phase <phase>', 'run only the steps before or after the sync').choices(['pre', 'post']),
  new Option('--record-version', 'finish the upgrade even if --release-selector leaves releases out'),
  noSync(),
]

const limitOptions = (): Option[] => [
  ...group('Time limits (0 for none)', [
    duration('--step-timeout <duration>', 'of each step', '30m'),
    duration('--sync-timeout <duration>', 'of helmfile sync', '1h'),
  ]),
  lockTimeout(),
]

export const verifyLimitOptions = (): Option[] =>
  group('Verification', [
    duration('--verify-timeout <duration>', 'how long the releases may take to become healthy', '10m'),
    duration('--settle <duration>', 'how long they must then stay healthy', '30s'),
  ])

export const verifyOptions = (): Option[] => [
  ...group('Verification', [
    new Option(
      '--verify',
      'wait until the releases are healthy, and fail if they are not (default: if Helm is called)',
    ),
    new Option('--no-verify', 'do not wait for that'),
  ]),
  ...verifyLimitOptions(),
]

/** For the commands that change a live cluster. */
export const safetyOptions = (): Option[] => [
  ...verifyOptions(),
  ...group('Verification', [
    new Option('--rollback-on-failure', 'roll back a run that fails or is unhealthy, and verify that'),
  ]),
]

export const runOptions = ({ isConcurrent = false } = {}): Option[] => [
  accept(),
  upgradesFolder(),
  ...group('Repairs', [threshold(), patchConcurrency(), atRisk(), manager()]),
  ...limitOptions(),
  ...helmfileOptions(),
  ...group('helmfile', [
    concurrency(
      '--sync-concurrency <n>',
      `releases synced at once, or 0 for no limit (default: ${isConcurrent ? '--concurrency if that is given, else 0' : 1})`,
      0,
    ),
    new Option('--skip-preview', 'do not render before the pre steps, nor dry-run the apply'),
  ]),
  ...followingOptions(),
]

export const rollbackOptions = (): Option[] => [
  accept(),
  upgradesFolder(),
  new Option('--no-wait', 'do not wait for the old workloads, even where the sync waited'),
  helmBinary(),
  forceConflicts(),
  atRisk(),
  patchConcurrency(),
  ...limitOptions(),
  ...followingOptions(),
]

export const applicationOptions = (): Option[] =>
  group('Argo CD', [
    new Option(
      '--enable-server-side',
      'turn on ServerSideApply=true in the Applications of repaired objects',
    ),
    new Option('--sync-applications', 'sync those Applications, and wait for them'),
    repeatable('--argocd-application <name>', 'include this Application, even if it has nothing to repair'),
    duration('--sync-timeout <duration>', "time limit of each Application's sync", '10m'),
  ])
