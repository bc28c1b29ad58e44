import valid from 'semver/functions/valid.js'
import { type Helm, SERVER_DRY_RUN_SINCE, supports, TAKES_OWNERSHIP_SINCE } from './binary.ts'
import { flagValue, formatFlag, type HelmFlag, parseArgv, parseArgvWithPositions } from './flags.ts'

/** One of helmfile's calls of Helm, taken apart. */
export interface HelmArgs {
  /** `--kube-context` and the like, which come before the verb. */
  globals: string[]
  verb: string
  release: string
  /** The namespace, or '' if Helm takes that of the context. */
  namespace: string
  /** The chart, or '' for an uninstall. */
  chart: string
  flags: HelmFlag[]
}

/**
 * A fake flag that replaces the helmfile's `diffArgs`. It marks where `templateArgs` start, since helmfile puts those
 * right after it.
 */
export const DIFF_MARKER = '--shipstep-render'

const DIFF_ONLY =
  /^--(disable-validation|no-color|color|take-ownership|detailed-exitcode|kube-version|api-versions|suppress-output-line-regex)$/
const STARTS_THE_VALUES = /^--(namespace|values|set|set-string|set-file|set-json|reset-values|reuse-values)$/
const GIVES_VALUES = /^(-f|--(values|set(-string|-file|-json|-literal)?))$/
const FINDS_THE_CHART =
  /^--(devel|repo|plain-http|insecure-skip-tls-verify|(ca|cert|key)-file|username|password|pass-credentials|verify|keyring|namespace)$/
const SHAPES_THE_RENDER = /^--(skip-schema-validation|enable-dns)$/

export function parseHelmArgs(args: string[]): HelmArgs {
  let start = 0
  while (/^--kube(config|-context)$/.test(args[start] ?? '')) start += 2
  const [verb = '', ...rest] = args.slice(start)
  const words = verb === 'diff' ? rest.slice(1) : rest
  const at = words.findIndex((word) => !word.startsWith('-'))
  const hasChart = verb !== 'delete' && verb !== 'uninstall'
  const flags = parseArgv(words.slice(at + (hasChart ? 2 : 1)))
  return {
    globals: args.slice(0, start),
    verb,
    release: words[at] ?? '',
    namespace: flags.find(({ name }) => name === '--namespace')?.value ?? '',
    chart: hasChart ? (words[at + 1] ?? '') : '',
    flags,
  }
}

export function formatHelmArgs({ globals, verb, release, chart, flags }: HelmArgs): string[] {
  return [...globals, verb, release, chart, ...flags.map(formatFlag)]
}

/** Inserts flags where helmfile puts `--sync-args`: before the release's own values, which therefore win. */
export function withSyncFlags(args: string[], syncFlags: HelmFlag[]): string[] {
  const { at = args.length } =
    parseArgvWithPositions(args).find(({ flag }) => STARTS_THE_VALUES.test(flag.name)) ?? {}
  return args.toSpliced(at, 0, ...syncFlags.map(formatFlag))
}

/**
 * Turns helmfile's call of the diff plugin into the `helm upgrade` that the sync will run, which gets no
 * `templateArgs`.
 */
export function asUpgrade(diff: HelmArgs, syncFlags: HelmFlag[], templateArgs: HelmFlag[]): HelmArgs {
  const marker = diff.flags.findIndex(({ name }) => name === DIFF_MARKER)
  const own = marker < 0 ? diff.flags : diff.flags.toSpliced(marker, 1 + templateArgs.length)
  const shared = own.filter(({ name }) => !DIFF_ONLY.test(name)).map(formatFlag)
  return { ...diff, verb: 'upgrade', flags: parseArgv(withSyncFlags(shared, syncFlags)) }
}

export function dryRunArgs({ globals, release, chart, flags }: HelmArgs, helm: Helm): string[] {
  const upgrade = ['upgrade', '--install', release, chart, ...flags.map(formatFlag)]
  return [...globals, ...upgrade, ...serverDryRunFlags(helm), '--output=json']
}

/** Replaces all the values of a Helm call with this file. */
export function withOnlyValues(call: HelmArgs, file: string): HelmArgs {
  const others = call.flags.filter(({ name }) => !GIVES_VALUES.test(name))
  return { ...call, flags: [...others, { name: '--values', value: file }, { name: '--reset-values' }] }
}

/**
 * Returns the flags of a dry run. Helm's validation and ownership checks are off, since they stop at the first fault,
 * and the plan makes both itself.
 */
export function serverDryRunFlags(helm: Helm): string[] {
  return [
    supports(helm, SERVER_DRY_RUN_SINCE) ? '--dry-run=server' : '--dry-run',
    ...(supports(helm, TAKES_OWNERSHIP_SINCE) ? ['--take-ownership'] : []),
    '--disable-openapi-validation',
  ]
}

/**
 * Returns the `helm template` call that lists the `crds/` of a chart and its enabled subcharts. It has no
 * post-renderer, as Helm never passes CRDs to one.
 */
export function crdTemplateArgs({ globals, release, chart, flags }: HelmArgs, version: string): string[] {
  const kept = flags.filter(({ name }) => FINDS_THE_CHART.test(name) || SHAPES_THE_RENDER.test(name))
  const pinned = [...kept, { name: '--version', value: exactVersion(flags) ?? version }]
  return [...globals, 'template', release, chart, '--include-crds', '--no-hooks', ...pinned.map(formatFlag)]
}

/** Returns the `helm pull` call that fetches the chart of this call. */
export function pullArgs({ chart, flags }: HelmArgs, folder: string): string[] {
  const locating = flags.filter(({ name }) => name === '--version' || FINDS_THE_CHART.test(name))
  return ['pull', chart, `--destination=${folder}`, ...locating.map(formatFlag)]
}

/** Points the call at the chart that `helm pull` has fetched for it. */
export function withLocalChart(call: HelmArgs, chart: string): HelmArgs {
  return { ...call, chart, flags: call.flags.filter(({ name }) => name !== '--version' && name !== '--repo') }
}

/** Returns `--version` if it is exact. A range, or no version, may find a newer chart each time. */
export function exactVersion(flags: HelmFlag[]): string | undefined {
  const version = flagValue(flags, '--version')
  return valid(version) ? version : undefined
}
