import { parseHelmArgs, withSyncFlags } from '../../../../clients/helm/args.ts'
import { askHelm } from '../../../../clients/helm/binary.ts'
import { valueFlags } from '../../../../clients/helm/flags.ts'
import type { Answer, HelmCall } from '../../../../clients/helm/wrapper/server.ts'
import { failureOf, interceptedHelmfile } from '../../../../clients/helmfile/cli.ts'
import { type Project, releaseCalled, unlistedRelease } from '../../../../clients/helmfile/project.ts'
import { addSecretValues } from '../../../../clients/helmfile/secret-values.ts'
import { syncFlagsFor } from '../../../../clients/helmfile/sync-command.ts'
import { withPinnedEnv } from '../../../../clients/kube/child-env.ts'
import { labelOf } from '../../../../objects/object.ts'
import type { Secrets } from '../../../../objects/secrets/secrets.ts'
import { parseOutput, type Render } from './output.ts'

/** Renders with no cluster: `lookup` finds nothing, and every release is a first install. */
export async function renderOffline(
  project: Project,
  secrets: Secrets,
  signal: AbortSignal | undefined,
): Promise<Render[]> {
  const { invocation, helm } = project
  const renders: Render[] = []
  const answer = async ({ args: words, cwd }: HelmCall): Promise<Answer> => {
    // With these, which a helmfile's `templateArgs` may hold, Helm would ask a cluster.
    const args = words.filter((word) => !/^--(dry-run|validate)(=|$)/.test(word))
    // helmfile renders a chart into a folder before it patches it.
    const isForPatches = args.some((word) => word.startsWith('--output-dir'))
    const call = parseHelmArgs(args)
    const release = isForPatches
      ? undefined
      : releaseCalled(
          project,
          call,
          renders.map((it) => it.release),
        )
    if (!release && !isForPatches) throw unlistedRelease(call)
    const { valueSources } = release ?? releaseCalled(project, call) ?? {}
    if (valueSources) await addSecretValues(secrets, valueSources, { args, cwd })
    const flags = release ? valueFlags(syncFlagsFor(project, release.file.syncArgs)) : []
    const result = await withPinnedEnv(undefined, invocation.env, (env) =>
      askHelm(helm.binary, withSyncFlags(args, flags), { env, cwd, signal }),
    )
    if (!release) return { ...result, exitCode: result.exitCode ?? 1 }
    if (result.exitCode !== 0) throw failureOf(`Rendering release ${labelOf(release)}`, result)
    renders.push({ release, objects: parseOutput(result.stdout, release) })
    return { exitCode: 0 }
  }
  const args = ['template', '--include-crds', '--skip-tests', '--concurrency=1', ...invocation.needs]
  await interceptedHelmfile(invocation, args, { helm, verbs: ['template'], answer }, { signal })
  return renders
}
