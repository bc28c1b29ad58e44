import { parseHelmArgs, withSyncFlags } from '../../../../clients/helm/args.ts'
import { runReadOnlyHelm } from '../../../../clients/helm/binary.ts'
import { valueFlags } from '../../../../clients/helm/flags.ts'
import type { HelmCall, HelmReply } from '../../../../clients/helm/wrapper/server.ts'
import { runInterceptedHelmfile, toHelmfileError } from '../../../../clients/helmfile/cli.ts'
import { type Project, releaseForCall, unplannedReleaseError } from '../../../../clients/helmfile/project.ts'
import { syncFlagsFor } from '../../../../clients/helmfile/sync-command.ts'
import { withPinnedEnv } from '../../../../clients/kube/child-env.ts'
import { namespacedName } from '../../../../objects/object.ts'
import type { Secrets } from '../../../../objects/secrets/secrets.ts'
import { addSecretValues } from '../secret-values.ts'
import { parseHelmOutput, type Render } from './output.ts'

/** Renders with no cluster: `lookup` finds nothing, and every release is a first install. */
export async function renderOffline(
  project: Project,
  secrets: Secrets,
  signal: AbortSignal | undefined,
): Promise<Render[]> {
  const { invocation, helm } = project
  const renders: Render[] = []
  const answer = async ({ args: words, cwd }: HelmCall): Promise<HelmReply> => {
    // Drop these flags, which a helmfile's `templateArgs` may hold, since Helm would contact a cluster for them.
    const args = words.filter((word) => !/^--(dry-run|validate)(=|$)/.test(word))
    // helmfile renders a chart into a folder before it patches it.
    const isForPatches = args.some((word) => word.startsWith('--output-dir'))
    const call = parseHelmArgs(args)
    const release = isForPatches
      ? undefined
      : releaseForCall(
          project,
          call,
          renders.map((it) => it.release),
        )
    if (!release && !isForPatches) throw unplannedReleaseError(call)
    const { valueSources } = release ?? releaseForCall(project, call) ?? {}
    if (valueSources) await addSecretValues(secrets, valueSources, { args, cwd })
    const flags = release ? valueFlags(syncFlagsFor(project, release.file.syncArgs)) : []
    const result = await withPinnedEnv(undefined, invocation.env, (env) =>
      runReadOnlyHelm(helm.binary, withSyncFlags(args, flags), { env, cwd, signal }),
    )
    if (!release) return { ...result, exitCode: result.exitCode ?? 1 }
    if (result.exitCode !== 0) throw toHelmfileError(`Rendering release ${namespacedName(release)}`, result)
    renders.push({ release, objects: parseHelmOutput(result.stdout, release) })
    return { exitCode: 0 }
  }
  const args = ['template', '--include-crds', '--skip-tests', '--concurrency=1', ...invocation.needs]
  await runInterceptedHelmfile(invocation, args, { helm, verbs: ['template'], answer }, { signal })
  return renders
}
