import valid from 'semver/functions/valid.js'
import type { Helm } from './binary.ts'
import { SERVER_DRY_RUN_SINCE, supports, TAKES_OWNERSHIP_SINCE } from './binary.ts'
import type { Flag } from './flags.ts'
import { formatFlag, parseFlags } from './flags.ts'

/** One of helmfile's calls of Helm, taken apart. */
export interface HelmArgs {
  /** `--kube-context` and the like, which come before the verb. */
  globals: string[]
  verb: string
  release: string
  /** '' where Helm takes the context's. */
  namespace: string
  /** '' for an uninstall. */
  chart: string
  flags: string[]
}

/** Takes the place of the file's `diffArgs`. helmfile puts the file's `templateArgs` right after it. */
export const DIFF_MARKER = '--shipstep-render'
const DIFF_ONLY = /^--(disable-validation|no-color|color|take-ownership)$/
const DIFF_ONLY_WITH_VALUE = /^--(kube-version|api-versions|suppress-output-line-regex)$/
const STARTS_THE_VALUES = /^--(namespace|values|set|set-string|set-file|set-json|reset-values|reuse-values)$/
const GIVES_VALUES = /^(-f|--(values|set(-string|-file|-json|-literal)?))$/
const FINDS_THE_CHART =
  /^--(devel|repo|plain-http|insecure-skip-tls-verify|(ca|cert|key)-file|username|password|pass-credentials|namespace|skip-schema-validation|enable-dns)$/

export function parseHelmArgs(args: string[]): HelmArgs {
  let start = 0
  while (/^--kube(config|-context)$/.test(args[start] ?? '')) start += 2
  const [verb = '', ...rest] = args.slice(start)
  const words = verb === 'diff' ? rest.slice(1) : rest
  const at = words.findIndex((word) => !word.startsWith('-'))
  const hasChart = verb !== 'delete' && verb !== 'uninstall'
  const flags = words.slice(at + (hasChart ? 2 : 1))
  return {
    globals: args.slice(0, start),
    verb,
    release: words[at] ?? '',
    namespace: flags.includes('--namespace') ? (flags[flags.indexOf('--namespace') + 1] ?? '') : '',
    chart: hasChart ? (words[at + 1] ?? '') : '',
    flags,
  }
}

/** Where helmfile puts `--sync-args`: before the release's own values, which therefore win. */
export function withSyncFlags(words: string[], syncFlags: Flag[]): string[] {
  const at = words.findIndex((word) => STARTS_THE_VALUES.test(word))
  return words.toSpliced(at < 0 ? words.length : at, 0, ...syncFlags.map(formatFlag))
}

/** helmfile's call of the diff plugin, without the file's `templateArgs`, which the upgrade will not get. */
export function withoutTemplateArgs(diff: HelmArgs, templateArgs: string[]): HelmArgs {
  const at = diff.flags.indexOf(DIFF_MARKER)
  const count = templateArgs.join(' ').split(' ').filter(Boolean).length
  return at < 0 ? diff : { ...diff, flags: diff.flags.toSpliced(at, 1 + count) }
}

/** The upgrade that the sync will run, as a dry run, made from helmfile's call of the diff plugin. */
export function dryRunArgs(diff: HelmArgs, syncFlags: Flag[], helm: Helm): string[] {
  const flags = diff.flags.filter(
    (word, index) =>
      !DIFF_ONLY.test(word) &&
      !DIFF_ONLY_WITH_VALUE.test(word) &&
      !DIFF_ONLY_WITH_VALUE.test(diff.flags[index - 1] ?? ''),
  )
  const upgrade = ['upgrade', '--install', diff.release, diff.chart, ...withSyncFlags(flags, syncFlags)]
  return [...diff.globals, ...upgrade, ...serverDryRun(helm), '--output=json']
}

/** The same call, with this file in the place of all its values. */
export function withOnlyValues(args: string[], file: string): string[] {
  const others = args.filter(
    (word, index) =>
      !GIVES_VALUES.test(word.split('=')[0] ?? '') && !GIVES_VALUES.test(args[index - 1] ?? ''),
  )
  return [...others, `--values=${file}`, '--reset-values']
}

/** The API server judges validity later, and shipstep ownership, where Helm would stop at the first fault. */
export function serverDryRun(helm: Helm): string[] {
  return [
    supports(helm, SERVER_DRY_RUN_SINCE) ? '--dry-run=server' : '--dry-run',
    ...(supports(helm, TAKES_OWNERSHIP_SINCE) ? ['--take-ownership'] : []),
    '--disable-openapi-validation',
  ]
}

/** Lists the `crds/` of the enabled subcharts too. No post-renderer is passed, as Helm gives it none of them. */
export function crdTemplateArgs({ globals, release, chart, flags }: HelmArgs, version: string): string[] {
  const locating = parseFlags(flags).flags.filter(({ name }) => FINDS_THE_CHART.test(name))
  const pinned = [...locating, { name: '--version', value: exactVersion(flags) ?? version }]
  return [...globals, 'template', release, chart, '--include-crds', '--no-hooks', ...pinned.map(formatFlag)]
}

/** Fetches the chart that the call would take. */
export function pullArgs({ chart, flags }: HelmArgs, folder: string): string[] {
  const locating = parseFlags(flags).flags.filter(
    ({ name }) =>
      name === '--version' || (FINDS_THE_CHART.test(name) && !/^--(skip-schema|enable-dns)/.test(name)),
  )
  return ['pull', chart, `--destination=${folder}`, ...locating.map(formatFlag)]
}

/** Undefined if the call names a range, or no version at all, and so may find a newer chart each time. */
export function exactVersion(words: string[]): string | undefined {
  const version = words[words.indexOf('--version') + 1]
  return words.includes('--version') && valid(version) ? version : undefined
}
