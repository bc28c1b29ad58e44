import { readFileSync } from 'node:fs'
import { Command, CommanderError, Option } from 'commander'
import { ShipstepError } from '../errors.ts'
import type { Run } from './host.ts'
import * as flags from './options.ts'

interface Definition {
  usage: string
  description: string
  options: Option[]
  examples: string[]
  /** Loaded only when it runs, which keeps --help quick. */
  load: () => Promise<{ run: Run<never> }>
}

export interface Choice extends Pick<Definition, 'load'> {
  command: Command
}

const COMMANDS: Definition[] = [
  {
    usage: 'up',
    description: 'run the pending upgrade modules around one helmfile sync, and record the version',
    options: [
      new Option('--to <version>', 'the target (default: the newest module)'),
      new Option('--from <version>', 'the deployed version, for a cluster that has no ledger yet'),
      new Option('--phase <phase>', 'run only one half, without the sync').choices(['pre', 'post']),
      ...flags.runOptions(),
    ],
    examples: ['up --from 6.1.0 --dry-run', 'up --context prod -e production', 'up --phase pre'],
    load: () => import('./commands/up.ts'),
  },
  {
    usage: 'run <version>',
    description: 'run one module and the sync, whatever the ledger says',
    options: flags.runOptions(),
    examples: ['run 6.2.0 --dry-run', 'run v6_2_0 --no-sync --threshold 200Ki'],
    load: () => import('./commands/run.ts'),
  },
  {
    usage: 'status',
    description: 'show the deployed version, pending modules, recent runs, the lock and backups',
    options: [flags.upgradesFolder(), flags.output()],
    examples: ['status', 'status -o json'],
    load: () => import('./commands/status.ts'),
  },
  {
    usage: 'scan',
    description: 'find objects with a large last-applied annotation, and say what fix would do',
    options: [
      flags.output(),
      ...flags.selectionOptions(),
      ...flags.helmfileOptions(),
      ...flags.argoCdOptions(),
    ],
    examples: ['scan', 'scan --kind all --threshold 64Ki', 'scan -f helmfile.d -n monitoring -o json'],
    load: () => import('./commands/scan.ts'),
  },
  {
    usage: 'fix',
    description: 'strip those annotations, and hand the objects over to their next applier',
    options: [
      flags.dryRun(),
      flags.repeatable('--manifests <path>', 'file or folder with what will be applied next'),
      flags.atRisk(),
      flags.patchConcurrency(),
      flags.lockTimeout(),
      flags.output(),
      ...flags.selectionOptions(),
      ...flags.helmfileOptions(),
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
    description: "undo a run's repairs",
    options: [flags.dryRun(), flags.patchConcurrency(), flags.lockTimeout(), flags.output()],
    examples: ['restore 20270114-093012-4be1c7 --dry-run'],
    load: () => import('./commands/restore.ts'),
  },
  {
    usage: 'check [paths...]',
    description: 'find what will fail in manifests (- for stdin) or, without paths, in the project',
    options: [
      new Option('--applier <applier>', 'default: kubectl for paths, helm for the helmfile').choices([
        'kubectl',
        'kubectl-ssa',
        'helm',
        'argocd',
      ]),
      new Option('--application <file>', 'the Argo CD Application that syncs the manifests'),
      new Option('-n, --namespace <name>', 'for objects that name none'),
      flags.repeatable('--skip <rule>', 'leave out a rule'),
      new Option('--fail-on <severity>', 'what exits 2').choices(['error', 'warning']).default('error'),
      new Option('--live', 'add, read-only, what up would find in the cluster'),
      flags.upgradesFolder(),
      flags.output('github', 'junit'),
      ...flags.helmfileOptions(),
      ...flags.argoCdOptions(),
    ],
    examples: ['check', 'check manifests/ --application app.yaml -o github', 'check --live --context prod'],
    load: () => import('./commands/check.ts'),
  },
  {
    usage: 'new <version>',
    description: 'write a new upgrade module',
    options: [
      new Option('--upgrades <dir>', 'folder of upgrade modules (default: ./upgrades)'),
      flags.output(),
    ],
    examples: ['new 6.3.0'],
    load: () => import('./commands/new.ts'),
  },
]

const EPILOGUE = `
Every flag has a variable, such as SHIPSTEP_STATE_NAMESPACE for --state-namespace.
Exit codes: 0 done or clean, 1 failed, 2 findings, 3 locked, 130 and 143 interrupted.`

/** Gives the command to run or what is wrong; or an exit code, if it has printed the help or the version. */
export function parseCommandLine(argv: string[]): Choice | ShipstepError | { exitCode: number } {
  const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8')) as {
    version: string
  }
  const program = new Command('shipstep')
    .description(
      'Versioned upgrade steps around one helmfile sync, and a move to server-side apply that loses no field.',
    )
    .version(version)
    .configureHelp({
      showGlobalOptions: true,
      styleOptionDescription: (text) => text.replace(' (default: none)', ''),
    })
    .configureOutput({ outputError: () => {} })
    .exitOverride()
    .addHelpText('after', examples(['scan', 'up --from 6.1.0 --dry-run', 'check manifests/']))
    .addHelpText('afterAll', EPILOGUE)
  for (const option of flags.globalOptions()) program.addOption(option)

  let choice: Choice | undefined
  for (const { usage, description, options, examples: lines, load } of COMMANDS) {
    const command = program.command(usage).description(description).addHelpText('after', examples(lines))
    for (const option of options) command.addOption(option)
    command.action(() => {
      choice = { command, load }
    })
  }
  try {
    program.parse(argv)
    return choice ?? { exitCode: 1 }
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error
    if (/^commander\.(help|version)/.test(error.code)) return { exitCode: error.exitCode }
    return new ShipstepError(error.message.replace(/^error: /, ''), 'See --help.')
  }
}

function examples(lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  shipstep ${line}`).join('\n')}`
}
