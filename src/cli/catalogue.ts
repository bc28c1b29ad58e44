import type { Command } from 'commander'
import { COMMAND_FLAGS } from './flags/commands.ts'
import { type FlagSet, type FlagValues, flagValues } from './flags/flag.ts'
import { GLOBAL_FLAGS } from './flags/shared.ts'
import type { Host } from './host.ts'

interface Help {
  name: string
  /** The positional arguments, as commander spells them. */
  args?: string
  heading: string
  description: string
  examples: string[]
}

export interface CommandDefinition extends Help {
  flags: FlagSet
  /** Runs the command with what commander has parsed, and returns its exit code. */
  run(host: Host, parsed: Command): Promise<number>
}

/** Imports a command's code. That happens only when it runs, which keeps --help quick. */
type Loader<Flags> = () => Promise<{
  run: (
    host: Host,
    flags: FlagValues<typeof GLOBAL_FLAGS> & FlagValues<Flags>,
    args: string[],
  ) => Promise<number>
}>

/** Defines a command. The type checker holds its `run` to the flags that it is given. */
function command<Flags extends FlagSet>({
  load,
  flags,
  ...help
}: Help & { flags: Flags; load: Loader<NoInfer<Flags>> }): CommandDefinition {
  return {
    ...help,
    flags,
    async run(host, parsed) {
      const { run } = await load()
      return run(host, { ...flagValues(GLOBAL_FLAGS, parsed), ...flagValues(flags, parsed) }, parsed.args)
    },
  }
}

export const COMMANDS: CommandDefinition[] = [
  command({
    name: 'plan',
    flags: COMMAND_FLAGS.plan,
    heading: 'Before an upgrade',
    description: 'show every change and risk of the next up or apply, and write nothing',
    examples: [
      'plan',
      'plan -e production --diff',
      'plan -o json > plan.json',
      'plan --read-only -o markdown',
      'plan --application apps/ --repo https://git.example.com/charts.git=../charts',
    ],
    load: () => import('./commands/plan.ts'),
  }),
  command({
    name: 'rehearse',
    flags: COMMAND_FLAGS.rehearse,
    heading: 'Before an upgrade',
    description: 'run the real upgrade on an isolated, throwaway copy of the cluster',
    examples: ['rehearse', 'rehearse --context prod --keep', 'rehearse --against ../main'],
    load: () => import('./commands/rehearse.ts'),
  }),
  command({
    name: 'apply',
    flags: COMMAND_FLAGS.apply,
    heading: 'Changing a cluster',
    description: 'sync the releases that have changed, side by side, and verify them',
    examples: ['apply', 'apply -e production --rollback-on-failure', 'apply --no-verify --plan plan.json'],
    load: () => import('./commands/apply.ts'),
  }),
  command({
    name: 'up',
    flags: COMMAND_FLAGS.up,
    heading: 'Changing a cluster',
    description: 'run the pending upgrade modules around one helmfile sync, and record the version',
    examples: [
      'up --from 6.1.0',
      'up --context prod -e production --plan plan.json',
      'up --rollback-on-failure',
      'up --phase pre',
    ],
    load: () => import('./commands/up.ts'),
  }),
  command({
    name: 'sync',
    flags: COMMAND_FLAGS.sync,
    heading: 'Changing a cluster',
    description: 'sync every release, which also takes drift back, with no steps and no new version',
    examples: ['sync', 'sync --release-selector name=ingress', 'sync --plan plan.json'],
    load: () => import('./commands/sync.ts'),
  }),
  command({
    name: 'run',
    flags: COMMAND_FLAGS.run,
    args: '<version>',
    heading: 'Changing a cluster',
    description: 'run one module and the sync, whichever version is deployed',
    examples: ['run 6.2.0 --dry-run', 'run v6_2_0 --no-sync --threshold 200Ki'],
    load: () => import('./commands/run.ts'),
  }),
  command({
    name: 'rollback',
    flags: COMMAND_FLAGS.rollback,
    args: '[run]',
    heading: 'Changing a cluster',
    description: 'undo the newest deploy, or that of a run, whether or not it finished',
    examples: ['rollback --dry-run', 'rollback -e production', 'rollback --accept no-undo'],
    load: () => import('./commands/rollback.ts'),
  }),
  command({
    name: 'verify',
    flags: COMMAND_FLAGS.verify,
    heading: 'Changing a cluster',
    description: "judge the health of the helmfile's releases, and wait while they progress",
    examples: ['verify', 'verify --release-selector name=ingress --settle 0'],
    load: () => import('./commands/verify.ts'),
  }),
  command({
    name: 'status',
    flags: COMMAND_FLAGS.status,
    args: '[run]',
    heading: 'Changing a cluster',
    description: 'show the deployed version, pending modules, the lock and recent runs, or one run',
    examples: ['status', 'status 20270114-093012-4be1c7', 'status -o json'],
    load: () => import('./commands/status.ts'),
  }),
  command({
    name: 'scan',
    flags: COMMAND_FLAGS.scan,
    heading: 'Large annotations',
    description: 'find objects with a large last-applied annotation, and say what fix would do',
    examples: ['scan', 'scan --kind all --threshold 64Ki', 'scan -f helmfile.d -n monitoring -o json'],
    load: () => import('./commands/scan.ts'),
  }),
  command({
    name: 'fix',
    flags: COMMAND_FLAGS.fix,
    heading: 'Large annotations',
    description: 'remove those annotations, and move the objects to server-side apply',
    examples: [
      'fix -f helmfile.d --dry-run',
      'fix --kind secret --threshold 0',
      'fix --enable-server-side --sync-applications',
    ],
    load: () => import('./commands/fix.ts'),
  }),
  command({
    name: 'restore',
    flags: COMMAND_FLAGS.restore,
    args: '<run>',
    heading: 'Large annotations',
    description: 'bring back the annotations and the field ownership that a run changed',
    examples: ['restore 20270114-093012-4be1c7 --dry-run'],
    load: () => import('./commands/restore.ts'),
  }),
  command({
    name: 'check',
    flags: COMMAND_FLAGS.check,
    args: '[paths...]',
    heading: 'Before an upgrade',
    description: 'find what will fail in manifests (- for stdin) or, without paths, in the project',
    examples: [
      'check',
      'check . --applications --against-ref origin/main -o github',
      'check --live --context prod',
    ],
    load: () => import('./commands/check.ts'),
  }),
  command({
    name: 'new',
    flags: COMMAND_FLAGS.new,
    args: '<version>',
    heading: 'Before an upgrade',
    description: 'write a new upgrade module',
    examples: ['new 6.3.0', 'new 6.3.0 --from-plan -e production'],
    load: () => import('./commands/new.ts'),
  }),
]
