import { readFileSync } from 'node:fs'
import { Command, CommanderError } from 'commander'
import { ShipstepError } from '../util/errors.ts'
import { packageFile } from '../util/package.ts'
import { COMMANDS, type CommandDefinition } from './catalogue.ts'
import type { FlagSet } from './flags/flag.ts'
import { GLOBAL_FLAGS } from './flags/shared.ts'

/** A command, with the command line that commander has parsed for it. */
export interface ParsedCommand {
  definition: CommandDefinition
  command: Command
}

const EPILOGUE = `
Every flag has an environment variable, such as SHIPSTEP_CONTEXT for --context.
The exit code is 0 for success, 1 for a failed, unhealthy or blocked run, 2 if
plan, rehearse, verify, scan or check found problems, 3 if another run holds the
lock, 4 for changes under --detailed-exitcode, and 130 or 143 after an interrupt.`

/** Returns the command to run or a usage error. After printing the help or the version, it returns an exit code. */
export function parseCommandLine(argv: string[]): ParsedCommand | ShipstepError | { exitCode: number } {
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
  addFlags(program, GLOBAL_FLAGS)

  let choice: ParsedCommand | undefined
  for (const definition of COMMANDS) {
    const { name, args, heading, description, flags } = definition
    const command = program
      .command(args ? `${name} ${args}` : name)
      .helpGroup(`${heading}:`)
      .description(description)
      .addHelpText('after', examples(definition.examples))
    addFlags(command, flags)
    command.action(() => {
      choice = { definition, command }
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

function addFlags(command: Command, flags: FlagSet): void {
  for (const option of Object.values(flags).flatMap((flag) => flag.createOptions())) command.addOption(option)
}

/**
 * Splits `-l=name=web` in two, since helmfile accepts that form. After `--sync-arg`, such a word is Helm's and stays
 * whole.
 */
function splitShortFlag(word: string, index: number, words: string[]): string[] {
  return (words[index - 1] !== '--sync-arg' && /^(-[a-z])=(.*)/s.exec(word)?.slice(1)) || [word]
}

const HELMFILE_HABITS = new Map([
  ['--selector', 'To select releases, use -l or --release-selector.'],
  ['--kube-context', 'Use --context.'],
  ['diff', 'Use `shipstep plan --diff`.'],
])

/**
 * Suggests the fix for a usage error. helmfile has other names for some things, and lets flags come before the
 * command.
 */
function hintFor(message: string, words: string[]): string {
  const flag = /^error: unknown (?:option|command) '([^'=]+)/.exec(message)?.[1]
  const equivalent = flag && HELMFILE_HABITS.get(flag)
  if (equivalent) return `${equivalent} See --help.`

  const names = COMMANDS.map(({ name }) => name)
  const command = words.findIndex((word) => names.includes(word))
  const isEarly = flag && words.slice(0, Math.max(command, 0)).some((word) => word.startsWith(flag))
  return isEarly ? `Put ${flag} after the command: shipstep ${words[command]} ${flag} ...` : 'See --help.'
}

function examples(lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  shipstep ${line}`).join('\n')}`
}
