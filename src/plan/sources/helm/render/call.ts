import { copyFileSync, mkdtempSync, readdirSync, statSync } from 'node:fs'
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

/** The `helm upgrade` that the sync will run for a release, with its own copies of what helmfile has made for it. */
export interface RenderCall {
  release: DeclaredRelease
  upgrade: HelmArgs
  cwd: string
  /** The chart's folder or archive, or undefined if it could not be fetched. */
  chartPath: string | undefined
  /** Nothing that helmfile does from now on can change the render, so helmfile need not wait for it. */
  isDetached: boolean
  /** The paths of the release's secret values. */
  secretPaths?: SecretPaths
}

/** Turns helmfile's call of the diff plugin into a render. It keeps the values and a fetched chart in `scratch`. */
export async function takeOverCall(
  project: Project,
  release: DeclaredRelease,
  { diff, cwd }: { diff: HelmArgs; cwd: string },
  { scratch, signal }: { scratch: string; signal: AbortSignal | undefined },
): Promise<RenderCall> {
  const folder = mkdtempSync(join(scratch, 'call-'))
  const flags = diff.flags.map((flag, index) => withCopiedValues(flag, cwd, folder, index))
  const { syncArgs, templateArgs } = release.file
  const syncFlags = [...release.signatureFlags, ...syncFlagsFor(project, syncArgs)]
  const upgrade = asUpgrade({ ...diff, flags }, syncFlags, parseHelmfileArgs(templateArgs).flags)
  const isSelfContained = !hasHiddenInputs(upgrade.flags)

  const local = resolve(cwd, upgrade.chart)
  if (statSync(local, { throwIfNoEntry: false })) {
    const isDetached = isSelfContained && staysAsItIs(project, release, local)
    return { release, upgrade, cwd, chartPath: local, isDetached }
  }
  const chartPath = await pullChart(project, upgrade, { cwd, folder, signal })
  // Helm has to fetch a signed chart itself to verify it, and is left to explain why one cannot be fetched.
  return chartPath && !isFlagOn(upgrade.flags, '--verify')
    ? { release, upgrade: withLocalChart(upgrade, chartPath), cwd, chartPath, isDetached: isSelfContained }
    : { release, upgrade, cwd, chartPath, isDetached: false }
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
  upgrade: HelmArgs,
  { cwd, folder, signal }: { cwd: string; folder: string; signal: AbortSignal | undefined },
): Promise<string | undefined> {
  const destination = mkdtempSync(join(folder, 'chart-'))
  const { exitCode } = await withPinnedEnv(invocation.context, invocation.env, (env) =>
    runReadOnlyHelm(helm.binary, pullArgs(upgrade, destination), { env, cwd, signal }),
  )
  const archive = readdirSync(destination).find((name) => !name.endsWith('.prov'))
  return exitCode === 0 && archive ? join(destination, archive) : undefined
}
