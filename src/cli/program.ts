import { readFileSync } from 'node:fs'
import { Command, CommanderError, Option } from 'commander'
import { ShipstepError } from '../util/errors.ts'
import { packageFile } from '../util/package.ts'
import type { Run } from './host.ts'
import * as flags from './options.ts'

interface Definition {
  usage: string
  heading: string
  description: string
  options: Option[]
  examples: string[]
  /** Loaded only when it runs, which keeps --help quick. */
  load: () => Promise<{ run: Run<never> }>
}

export interface Choice extends Pick<Definition, 'load'> {
  command: Command
}

const reportOptions = (): Option[] => [flags.diff(), flags.output('markdown')]

const COMMANDS: Definition[] = [
  {
    usage: 'plan',
    heading: 'Before an upgrade',
    description: 'show every change and risk of the next up or apply, and write nothing',
    options: [
      new Option(
        '--read-only',
        'for an account that may only read: send no dry run, and compare the manifests',
      ),
      new Option('--detailed-exitcode', 'exit 4 if there are changes or drift, and no blocker'),
      flags
        .repeatable(
          '--application <path>',
          'use no helmfile, and plan the Argo CD Applications in this file or folder',
        )
        .conflicts(['file', 'releaseSelector', 'from', 'to', 'phase']),
      flags.changedOnly(),
      ...flags.versionOptions(),
      ...reportOptions(),
      ...flags.runOptions(),
    ],
    examples: [
      'plan',
      'plan -e production --diff',
      'plan -o json > plan.json',
      'plan --read-only -o markdown',
      'plan --application apps/ --repo https://git.example.com/charts.git=../charts',
    ],
    load: () => import('./commands/plan.ts'),
  },
  {
    usage: 'rehearse',
    heading: 'Before an upgrade',
    description: 'run the real upgrade on an isolated, throwaway copy of the cluster',
    options: [
      new Option(
        '--against <dir>',
        "use no cluster, and start from a sync of this older checkout's helmfile",
      ),
      flags.kubeVersion('the Kubernetes to run (default: that of the cluster)'),
      new Option('--keep', 'leave the copy running afterwards'),
      new Option('--allow-commands', "run exec and helmfile's sync hooks, which can touch the outside world"),
      ...flags.versionOptions(),
      flags.reviewedPlan(),
      ...reportOptions(),
      ...flags.verifyOptions(),
      ...flags.runOptions(),
    ],
    examples: ['rehearse', 'rehearse --context prod --keep', 'rehearse --against ../main'],
    load: () => import('./commands/rehearse.ts'),
  },
  {
    usage: 'apply',
    heading: 'Changing a cluster',
    description: 'sync the releases that have changed, side by side, and verify them',
    options: [
      flags.dryRun(),
      flags.reviewedPlan(),
      ...reportOptions(),
      ...flags.safetyOptions(),
      ...flags.runOptions({ isConcurrent: true }),
    ],
    examples: ['apply', 'apply -e production --rollback-on-failure', 'apply --no-verify --plan plan.json'],
    load: () => import('./commands/apply.ts'),
  },
  {
    usage: 'up',
    heading: 'Changing a cluster',
    description: 'run the pending upgrade modules around one helmfile sync, and record the version',
    options: [
      ...flags.versionOptions(),
      new Option('--or-sync', 'with no new version, sync all the same').conflicts(['phase', 'sync']),
      flags.changedOnly(),
      flags.dryRun(),
      flags.reviewedPlan(),
      ...reportOptions(),
      ...flags.safetyOptions(),
      ...flags.runOptions(),
    ],
    examples: [
      'up --from 6.1.0',
      'up --context prod -e production --plan plan.json',
      'up --rollback-on-failure',
      'up --phase pre',
    ],
    load: () => import('./commands/up.ts'),
  },
  {
    usage: 'sync',
    heading: 'Changing a cluster',
    description: 'sync every release, which also takes drift back, with no steps and no new version',
    options: [
      flags.changedOnly(),
      flags.dryRun(),
      flags.reviewedPlan(),
      ...reportOptions(),
      ...flags.safetyOptions(),
      ...flags.runOptions(),
    ],
    examples: ['sync', 'sync --release-selector name=ingress', 'sync --plan plan.json'],
    load: () => import('./commands/sync.ts'),
  },
  {
    usage: 'run <version>',
    heading: 'Changing a cluster',
    description: 'run one module and the sync, whichever version is deployed',
    options: [
      flags.noSync(),
      flags.dryRun(),
      ...reportOptions(),
      ...flags.safetyOptions(),
      ...flags.runOptions(),
    ],
    examples: ['run 6.2.0 --dry-run', 'run v6_2_0 --no-sync --threshold 200Ki'],
    load: () => import('./commands/run.ts'),
  },
  {
    usage: 'rollback [run]',
    heading: 'Changing a cluster',
    description: 'undo the last upgrade or sync, whether or not it finished',
    options: [flags.dryRun(), ...reportOptions(), ...flags.verifyOptions(), ...flags.rollbackOptions()],
    examples: ['rollback --dry-run', 'rollback --accept no-undo'],
    load: () => import('./commands/rollback.ts'),
  },
  {
    usage: 'verify',
    heading: 'Changing a cluster',
    description: "judge the health of the helmfile's releases, and wait while they progress",
    options: [flags.output(), ...flags.verifyLimitOptions(), ...flags.releaseOptions()],
    examples: ['verify', 'verify --release-selector name=ingress --settle 0'],
    load: () => import('./commands/verify.ts'),
  },
  {
    usage: 'status [run]',
    heading: 'Changing a cluster',
    description: 'show the deployed version, pending modules, the lock and recent runs, or one run',
    options: [flags.upgradesFolder(), flags.output()],
    examples: ['status', 'status 20270114-093012-4be1c7', 'status -o json'],
    load: () => import('./commands/status.ts'),
  },
  {
    usage: 'scan',
    heading: 'Large annotations',
    description: 'find objects with a large last-applied annotation, and say what fix would do',
    options: [
      flags.output(),
      ...flags.selectionOptions(),
      ...flags.helmfileOptions({ selectsObjects: true }),
      ...flags.argoCdOptions(),
    ],
    examples: ['scan', 'scan --kind all --threshold 64Ki', 'scan -f helmfile.d -n monitoring -o json'],
    load: () => import('./commands/scan.ts'),
  },
  {
    usage: 'fix',
    heading: 'Large annotations',
    description: 'remove those annotations, and move the objects to server-side apply',
    options: [
      flags.dryRun(),
      flags.repeatable('--manifests <path>', 'file or folder with what will be applied next'),
      flags.atRisk(),
      flags.patchConcurrency(),
      flags.lockTimeout(),
      flags.output(),
      ...flags.selectionOptions(),
      ...flags.helmfileOptions({ selectsObjects: true }),
      ...flags.argoCdOptions(),
      ...flags.applicationOptions(),
    ],
    examples: [
      'fix -f helmfile.d --dry-run',
      'fix --kind secret --threshold 0',
      'fix --enable-server-side --sync-applications',
    ],
    load: () => import('./commands/fix.ts'),
  },
  {
    usage: 'restore <run>',
    heading: 'Large annotations',
    description: 'bring back the annotations and the field ownership that a run changed',
    options: [flags.dryRun(), flags.patchConcurrency(), flags.lockTimeout(), flags.output()],
    examples: ['restore 20270114-093012-4be1c7 --dry-run'],
    load: () => import('./commands/restore.ts'),
  },
  {
    usage: 'check [paths...]',
    heading: 'Before an upgrade',
    description: 'find what will fail in manifests (- for stdin) or, without paths, in the project',
    options: [
      new Option(
        '--applier <applier>',
        'the tool that will apply the objects (default: kubectl for paths, helm for the helmfile)',
      ).choices(['kubectl', 'kubectl-ssa', 'helm', 'argocd', 'flux']),
      new Option('--application <file>', 'the Argo CD Application that syncs the manifests'),
      new Option('--applications', 'let each Application in the input say how its path is synced'),
      new Option('-n, --namespace <name>', 'the namespace of objects that name none'),
      flags.repeatable('--exclude <glob>', 'leave these files of a folder out'),
      new Option('--kustomize', 'build each outermost kustomization, and check the result'),
      new Option('--against <path>', 'compare with these older manifests, or with this older project'),
      new Option('--against-ref <ref>', 'compare with this Git revision'),
      flags.repeatable('--skip <rule>', 'leave out a rule'),
      new Option('--fail-on <severity>', 'the lowest severity that exits 2')
        .choices(['error', 'warning'])
        .default('error'),
      new Option('--live', 'add what the cluster says, without writing to it'),
      new Option('--sandbox', 'have a throwaway API server judge each object'),
      flags.kubeVersion('find the APIs that this Kubernetes has removed, and run it for --sandbox'),
      flags.upgradesFolder(),
      flags.output('github', 'junit', 'markdown'),
      ...flags.helmfileOptions(),
      ...flags.argoCdOptions(),
    ],
    examples: [
      'check',
      'check . --applications --against-ref origin/main -o github',
      'check --live --context prod',
    ],
    load: () => import('./commands/check.ts'),
  },
  {
    usage: 'new <version>',
    heading: 'Before an upgrade',
    description: 'write a new upgrade module',
    options: [
      new Option('--from-plan', 'plan the upgrade, and write a remedy for each finding that has a safe one'),
      new Option('--from <version>', 'with --from-plan: the deployed version, if none is on record'),
      flags.output(),
      ...flags.runOptions(),
    ],
    examples: ['new 6.3.0', 'new 6.3.0 --from-plan -e production'],
    load: () => import('./commands/new.ts'),
  },
]

const EPILOGUE = `
Every flag has an environment variable, such as SHIPSTEP_CONTEXT for --context.
The exit code is 0 for success, 1 for a failed, unhealthy or blocked run, 2 if
plan, rehearse, verify, scan or check found problems, 3 if another run holds the
lock, 4 for changes under --detailed-exitcode, and 130 or 143 after an interrupt.`

/** Gives the command to run or what is wrong; or an exit code, if it has printed the help or the version. */
export function parseCommandLine(argv: string[]): Choice | ShipstepError | { exitCode: number } {
  const { version } = JSON.parse(readFileSync(packageFile('package.json'), 'utf8')) as {
    version: string
  }
  const program = new Command('shipstep')
    .description(
      'Deploys a helmfile: it foresees what will break, stops what would lose data, and verifies the result.',
    )
    .version(version)
    .configureHelp({
      showGlobalOptions: true,
      styleOptionDescription: (text) => text.replace(' (default: none)', ''),
    })
    .configureOutput({ outputError: () => {} })
    .exitOverride()
    .addHelpText('after', examples(['plan', 'apply', 'up --from 6.1.0', 'check manifests/']))
    .addHelpText('afterAll', EPILOGUE)
  for (const option of flags.globalOptions()) program.addOption(option)

  let choice: Choice | undefined
  for (const { usage, heading, description, options, examples: lines, load } of COMMANDS) {
    const command = program
      .command(usage)
      .helpGroup(`${heading}:`)
      .description(description)
      .addHelpText('after', examples(lines))
    for (const option of options) command.addOption(option)
    command.action(() => {
      choice = { command, load }
    })
  }
  try {
    program.parse(argv.flatMap(splitShortFlag))
    return choice ?? { exitCode: 1 }
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error
    if (/^commander\.(help|version)/.test(error.code)) return { exitCode: error.exitCode }
    return new ShipstepError(error.message.replace(/^error: /, ''), hintFor(error.message, argv.slice(2)))
  }
}

/** helmfile takes `-l=name=web` too. After `--sync-arg`, such a word is Helm's. */
function splitShortFlag(word: string, index: number, words: string[]): string[] {
  return (words[index - 1] !== '--sync-arg' && /^(-[a-z])=(.*)/s.exec(word)?.slice(1)) || [word]
}

const HELMFILE_HABITS = new Map([
  ['--selector', 'To select releases, use -l or --release-selector.'],
  ['--kube-context', 'Use --context.'],
  ['diff', 'Use `shipstep plan --diff`.'],
])

/** helmfile has other names for some things, and its flags may come first. */
function hintFor(message: string, words: string[]): string {
  const flag = /^error: unknown (?:option|command) '([^'=]+)/.exec(message)?.[1]
  const equivalent = flag && HELMFILE_HABITS.get(flag)
  if (equivalent) return `${equivalent} See --help.`
  const names = COMMANDS.map(({ usage }) => usage.split(' ')[0])
  const command = words.findIndex((word) => names.includes(word))
  const isEarly = flag && words.slice(0, Math.max(command, 0)).some((word) => word.startsWith(flag))
  return isEarly ? `Put ${flag} after the command: shipstep ${words[command]} ${flag} ...` : 'See --help.'
}

function examples(lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  shipstep ${line}`).join('\n')}`
}
