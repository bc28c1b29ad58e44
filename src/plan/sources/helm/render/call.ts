import { copyFileSync, mkdtempSync, readdirSync, statSync } from 'node:fs'
import { availableParallelism } from 'node:os'
import { basename, join, resolve } from 'node:path'
import { asUpgrade, type HelmArgs, pullArgs, withLocalChart } from '../../../../clients/helm/args.ts'
import { runReadOnlyHelm } from '../../../../clients/helm/binary.ts'
import { type HelmFlag, isFlagOn, parseHelmfileArgs } from '../../../../clients/helm/flags.ts'
import { isInHelmfilesTemporaryFolder } from '../../../../clients/helmfile/cli.ts'
import type { Project } from '../../../../clients/helmfile/project.ts'
import type { DeclaredRelease } from '../../../../clients/helmfile/state.ts'
import { syncFlagsFor } from '../../../../clients/helmfile/sync-command.ts'
import { withPinnedEnv } from '../../../../clients/kube/child-env.ts'
import type { SecretPaths } from '../../../../objects/secrets/secret-paths.ts'
import { hasHiddenInputs } from './inputs.ts'

/** A call of Helm with its own copies of what helmfile has made for it. */
export interface OwnCall {
  args: HelmArgs
  /** The chart's folder or archive, or undefined if it could not be fetched. */
  chartPath: string | undefined
  /** Nothing that helmfile does from now on can change the render, so helmfile need not wait for it. */
  isDetached: boolean
}

/** The `helm upgrade` that the sync will run for a release. */
export interface RenderCall extends Omit<OwnCall, 'args'> {
  release: DeclaredRelease
  upgrade: HelmArgs
  cwd: string
  /** The paths of the release's secret values. */
  secretPaths?: SecretPaths
}

// More renders at once do not pay, since each Helm takes over 100 MiB and more than a core.
export const RENDERS_AT_ONCE = Math.min(availableParallelism(), 4)

/** Turns helmfile's call of the diff plugin into the sync's call of Helm. */
export function upgradeFor(project: Project, release: DeclaredRelease, diff: HelmArgs): HelmArgs {
  const { syncArgs, templateArgs } = release.file
  const syncFlags = [...release.signatureFlags, ...syncFlagsFor(project, syncArgs)]
  return asUpgrade(diff, syncFlags, parseHelmfileArgs(templateArgs).flags)
}

/** Keeps a call's values, and its chart if that has to be fetched, in `scratch`. */
export async function takeOverCall(
  project: Project,
  release: DeclaredRelease,
  call: HelmArgs,
  { cwd, scratch, signal }: { cwd: string; scratch: string; signal: AbortSignal | undefined },
): Promise<OwnCall> {
  const folder = mkdtempSync(join(scratch, 'call-'))
  const args = { ...call, flags: call.flags.map((flag, index) => withCopiedValues(flag, cwd, folder, index)) }
  // The next helmfile's template may write such a file anew.
  const setsFile = args.flags.some(({ name }) => name === '--set-file')
  const mayOverlap = !setsFile && !hasHiddenInputs(args.flags) && !needsTurns(project)

  const local = resolve(cwd, args.chart)
  if (statSync(local, { throwIfNoEntry: false }))
    return { args, chartPath: local, isDetached: mayOverlap && staysAsItIs(project, release, local) }
  const chartPath = await pullChart(project, args, { cwd, folder, signal })
  // Helm has to fetch a signed chart itself to verify it, and is left to explain why one cannot be fetched.
  return chartPath && !isFlagOn(args.flags, '--verify')
    ? { args: withLocalChart(args, chartPath), chartPath, isDetached: mayOverlap }
    : { args, chartPath, isDetached: false }
}

/** Renders go one at a time if hooks run around them, or if `suppressDiff` would hide the order of the releases. */
export function needsTurns({ releases }: Project): boolean {
  return releases.some(
    ({ hooks, suppressesDiff }) =>
      suppressesDiff || hooks.some(({ event }) => event === 'prepare' || event === 'cleanup'),
  )
}

/** helmfile deletes the values files that it has written as soon as Helm has ended. */
function withCopiedValues(flag: HelmFlag, cwd: string, folder: string, index: number): HelmFlag {
  const file = resolve(cwd, flag.value ?? '')
  if (flag.name !== '--values' || !isInHelmfilesTemporaryFolder(file)) return flag
  const value = join(folder, `${index}-${basename(file)}`)
  copyFileSync(file, value)
  return { ...flag, value }
}

/** helmfile deletes a chart that it has patched, and builds the dependencies of a chart again in each file that has it. */
function staysAsItIs({ releases }: Project, release: DeclaredRelease, path: string): boolean {
  const isShared = releases.some(
    ({ file, chart }) => file !== release.file && basename(chart) === basename(release.chart),
  )
  return !isShared && !isInHelmfilesTemporaryFolder(path)
}

/** Fetches a chart for each plan, since a repository's files may change under one version. */
async function pullChart(
  { helm, invocation }: Project,
  args: HelmArgs,
  { cwd, folder, signal }: { cwd: string; folder: string; signal: AbortSignal | undefined },
): Promise<string | undefined> {
  const destination = mkdtempSync(join(folder, 'chart-'))
  const { exitCode } = await withPinnedEnv(invocation.context, invocation.env, (env) =>
    runReadOnlyHelm(helm.binary, pullArgs(args, destination), { env, cwd, signal }),
  )
  const archive = readdirSync(destination).find((name) => !name.endsWith('.prov'))
  return exitCode === 0 && archive ? join(destination, archive) : undefined
}
