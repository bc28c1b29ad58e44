import { readFileSync } from 'node:fs'
import { execa } from 'execa'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { applyEnvironment } from '../../src/cli/flags/environment.ts'
import { flagValues } from '../../src/cli/flags/flag.ts'
import { printable, table } from '../../src/cli/output/text.ts'
import { parseCommandLine } from '../../src/cli/program.ts'
import { CLI } from '../../src/commands/sandbox/cluster.ts'
import { parseBytes, parseDuration } from '../../src/util/units.ts'

const shipstep = (args, env = {}) =>
  execa(process.execPath, [CLI, ...args], { env, extendEnv: false, reject: false })
const flagsFrom = (args, env) => {
  const { command, definition } = parseCommandLine(['node', 'shipstep', 'up', ...args])
  applyEnvironment(command, env)
  return flagValues(definition.flags, command)
}

test.each([
  'plan',
  'rehearse',
  'up',
  'sync',
  'rollback',
  'run',
  'status',
  'scan',
  'fix',
  'restore',
  'check',
  'new',
])('`%s --help` has examples', async (command) => {
  const { stdout, exitCode } = await shipstep([command, '--help'])
  expect(exitCode).toBe(0)
  expect(stdout).toContain(`Examples:\n  shipstep ${command}`)
})

test('every flag that the page on commands explains exists', async () => {
  const helps = await Promise.all(['up', 'fix'].map((command) => shipstep([command, '--help'])))
  const page = readFileSync(`${import.meta.dirname}/../../docs/commands.md`, 'utf8')
  const flags = [...page.matchAll(/^\| (`-.*?) \|/gm)].flatMap(([, cell]) => cell.match(/-[\w-]+/g))
  expect(flags).toContain('--sync-arg')
  expect(flags.filter((flag) => !helps.some(({ stdout }) => stdout.includes(` ${flag}`)))).toEqual([])
})

test('a variable stands in for a flag, means what it says, and loses to the command line', () => {
  const env = {
    SHIPSTEP_FORCE_CONFLICTS: 'false',
    SHIPSTEP_NO_SYNC: 'true',
    SHIPSTEP_SYNC_ARG: '--a --b=c,d',
    SHIPSTEP_FILE: 'x',
    SHIPSTEP_LOCK_TIMEOUT: '1m',
  }
  expect(flagsFrom(['-f', 'y'], env)).toMatchObject({
    forceConflicts: false,
    sync: false,
    syncArg: ['--a', '--b=c,d'],
    file: 'y',
    lockTimeout: 60_000,
  })
  expect(() => flagsFrom([], { SHIPSTEP_DRY_RUN: 'yes' })).toThrow('SHIPSTEP_DRY_RUN cannot be "yes"')
  expect(() => flagsFrom([], { SHIPSTEP_ARGOCD_CONTEXT: '' })).toThrow('is empty')
  expect(() => flagsFrom([], { SHIPSTEP_AT_RISK: 'drop' })).toThrow('SHIPSTEP_AT_RISK')
})

test.each([
  [{ SHIPSTEP_NO_SYNC: 'true' }, '--or-sync cannot go with --no-sync'],
  [{ SHIPSTEP_PHASE: 'pre' }, '--or-sync cannot go with --phase'],
  [{ SHIPSTEP_TEST_LEASE_SECONDS: 'Infinity' }, 'SHIPSTEP_TEST_LEASE_SECONDS cannot be "Infinity"'],
])('`up --or-sync` refuses %j before it connects', async (env, message) => {
  const { exitCode, stderr } = await shipstep(['up', '--or-sync', '--kubeconfig', '/dev/null'], env)
  expect(stderr).toContain(message)
  expect(exitCode).toBe(1)
})

test('`plan --application` does not parse the versions of an upgrade', async () => {
  const args = ['plan', '--application', '/dev/null', '--kubeconfig', '/dev/null']
  const { stderr } = await shipstep(args, { SHIPSTEP_TO: 'latest' })
  expect(stderr).toContain('There is no Argo CD Application in /dev/null')
})

test('a short flag may have an equals sign, as in helmfile', () => {
  const { command } = parseCommandLine('node shipstep sync -l=name=web --sync-arg -f=more.yaml'.split(' '))
  expect(command.opts()).toMatchObject({
    releaseSelector: ['name=web'],
    syncArg: ['-f=more.yaml'],
  })
})

test('colour is for terminals that want it', async () => {
  const hasColour = async (env) => {
    const asTerminal =
      '--import=data:text/javascript,process.stderr.isTTY=true;process.stderr.getColorDepth=process.getBuiltinModule(`tty`).WriteStream.prototype.getColorDepth'
    const { stderr } = await execa(process.execPath, [asTerminal, CLI, 'upp'], {
      env: { TERM: 'xterm-256color', ...env },
      extendEnv: false,
      reject: false,
    })
    expect(stderr).toContain('Did you mean up?')
    return stderr.includes('\x1b[')
  }
  expect(await hasColour({})).toBe(true)
  expect(await hasColour({ NO_COLOR: '1' })).toBe(false)
  expect((await shipstep(['upp'], { TERM: 'xterm-256color' })).stderr).toMatch(/^Error: unknown command/)
})

test('with -o json, a failure is one JSON document too', async () => {
  const { stdout, exitCode } = await shipstep(['new', 'six', '-o', 'json'])
  expect(exitCode).toBe(1)
  expect(JSON.parse(stdout)).toMatchObject({ schemaVersion: 1, error: { message: '"six" is not a version' } })
})

test('sizes and durations are read as Kubernetes writes them', () => {
  expect(['0', '200Ki', '200k', '0.5Mi'].map(parseBytes)).toEqual([0, 204_800, 200_000, 524_288])
  expect(['90s', '1h30m', '250ms'].map(parseDuration)).toEqual([90_000, 5_400_000, 250])
  for (const size of ['200KB', '-1', '1,000']) expect(() => parseBytes(size)).toThrow('is not a size')
  for (const duration of ['90', '1d', '']) expect(() => parseDuration(duration)).toThrow('is not a duration')
})

test('no text can steer the terminal, and columns line up', () => {
  fc.assert(
    fc.property(fc.string({ unit: 'binary-ascii' }), (text) => !/[^\P{Cc}\n\t]/u.test(printable(text))),
  )
  expect(
    table(
      ['A', '>B'],
      [
        ['long', '1'],
        ['x', '100'],
      ],
      (_, text) => text,
    ),
  ).toEqual(['A       B', 'long    1', 'x     100'])
})
