import pLimit from 'p-limit'
import { formatHelmArgs, type HelmArgs, parseHelmArgs, withSyncFlags } from '../../../../clients/helm/args.ts'
import { runReadOnlyHelm } from '../../../../clients/helm/binary.ts'
import { valueFlags } from '../../../../clients/helm/flags.ts'
import type { HelmCall, HelmReply } from '../../../../clients/helm/wrapper/server.ts'
import { runInterceptedHelmfile, toHelmfileError } from '../../../../clients/helmfile/cli.ts'
import { type Project, releaseForCall, unplannedReleaseError } from '../../../../clients/helmfile/project.ts'
import type { DeclaredRelease } from '../../../../clients/helmfile/state.ts'
import { syncFlagsFor } from '../../../../clients/helmfile/sync-command.ts'
import { withPinnedEnv } from '../../../../clients/kube/child-env.ts'
import { namespacedName } from '../../../../objects/object.ts'
import type { Secrets } from '../../../../objects/secrets/secrets.ts'
import type { ChildResult } from '../../../../util/child.ts'
import { withPrivateFolder } from '../../../../util/temporary.ts'
import { awaitAll } from '../../../../util/time.ts'
import { addSecretValues } from '../secret-values.ts'
import { RENDERS_AT_ONCE, takeOverCall } from './call.ts'
import { parseHelmOutput, type Render } from './output.ts'

/** Renders with no cluster: `lookup` finds nothing, and every release is a first install. */
export function renderOffline(
  project: Project,
  secrets: Secrets,
  signal: AbortSignal | undefined,
): Promise<Render[]> {
  const { invocation, helm } = project
  const renders = new Map<DeclaredRelease, Promise<Render>>()
  const limit = pLimit(RENDERS_AT_ONCE)
  const runHelm = (args: string[], cwd: string): Promise<ChildResult> =>
    limit(withPinnedEnv<ChildResult>, undefined, invocation.env, (env) =>
      runReadOnlyHelm(helm.binary, args, { env, cwd, signal }),
    )
  const render = async (release: DeclaredRelease, args: HelmArgs, cwd: string): Promise<Render> => {
    const result = await runHelm(formatHelmArgs(args), cwd)
    if (result.exitCode !== 0) throw toHelmfileError(`Rendering release ${namespacedName(release)}`, result)
    return { release, objects: parseHelmOutput(result.stdout, release) }
  }

  const answer = async ({ args: words, cwd }: HelmCall, scratch: string): Promise<HelmReply> => {
    // Drop these flags, which a helmfile's `templateArgs` may hold, since Helm would contact a cluster for them.
    const args = words.filter((word) => !/^--(dry-run|validate)(=|$)/.test(word))
    // helmfile renders a chart into a folder before it patches it.
    const isForPatches = args.some((word) => word.startsWith('--output-dir'))
    const call = parseHelmArgs(args)
    const release = releaseForCall(project, call, isForPatches ? [] : [...renders.keys()])
    if (release) await addSecretValues(secrets, release.valueSources, { args, cwd })
    if (isForPatches) {
      const result = await runHelm(args, cwd)
      return { ...result, exitCode: result.exitCode ?? 1 }
    }
    if (!release) throw unplannedReleaseError(call)
    const template = parseHelmArgs(
      withSyncFlags(args, valueFlags(syncFlagsFor(project, release.file.syncArgs))),
    )
    const own = await takeOverCall(project, release, template, { cwd, scratch, signal })
    const rendered = render(release, own.args, cwd)
    renders.set(release, rendered)
    // The failure of a detached render is thrown once helmfile has ended.
    if (own.isDetached) rendered.catch(() => {})
    else await rendered
    return { exitCode: 0 }
  }

  const args = ['template', '--include-crds', '--skip-tests', '--concurrency=1', ...invocation.needs]
  return withPrivateFolder('renders', async (scratch) => {
    const interception = { helm, verbs: ['template'], answer: (call: HelmCall) => answer(call, scratch) }
    await runInterceptedHelmfile(invocation, args, interception, { signal }).finally(() =>
      awaitAll([...renders.values()]),
    )
    return Promise.all(renders.values())
  })
}
