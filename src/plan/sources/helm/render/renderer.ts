import { announcesLookups, runReadOnlyHelm } from '../../../../clients/helm/binary.ts'
import { isFlagOn, parseArgv } from '../../../../clients/helm/flags.ts'
import type { Project } from '../../../../clients/helmfile/project.ts'
import type { KubeClient } from '../../../../clients/kube/client.ts'
import { groupOf } from '../../../../objects/object.ts'
import type { ChildResult } from '../../../../util/child.ts'
import { type ClusterView, withClusterView } from './cluster-view.ts'
import { hasHiddenInputs } from './inputs.ts'

/** Runs Helm's calls for one release, against the cluster as it will be by then. */
export interface Renderer extends ClusterView {
  project: Project
  kube: KubeClient
  cwd: string
}

const UNKNOWN_KIND = /no matches for kind "(\w+)" in version "([\w./-]+)"/g
const MAX_ATTEMPTS = 4

/**
 * Runs Helm against the cluster view. If Helm misses a kind, that is added and the call repeated. The plan later
 * checks whether it will be served.
 */
export async function runHelmInView(
  { project, kube, cwd, ...shown }: Renderer,
  args: string[],
  subject?: string,
): Promise<ChildResult> {
  const flags = parseArgv(args)
  const isHelmAlone = !hasHiddenInputs(flags)
  const view = {
    ...shown,
    isHelmAlone,
    announcesLookups: isHelmAlone && isFlagOn(flags, '--take-ownership') && announcesLookups(project.helm),
  }
  for (let attempt = 1; ; attempt++) {
    const result = await withClusterView(kube, view, project.invocation.env, async (env, proxyUrl) => {
      const ended = await runReadOnlyHelm(project.helm.binary, args, {
        env,
        cwd,
        signal: kube.signal,
        subject,
      })
      return { ...ended, stderr: ended.stderr.replaceAll(proxyUrl, kube.context.cluster.server) }
    })
    const missing = new Map(
      [...result.stderr.matchAll(UNKNOWN_KIND)].map(([all, kind = '', apiVersion = '']) => [
        all,
        { kind, apiVersion },
      ]),
    )
    if (result.exitCode === 0 || missing.size === 0 || attempt === MAX_ATTEMPTS) return result
    const guessed = [...missing.values()].map(({ kind, apiVersion }) => ({
      group: groupOf(apiVersion),
      apiVersion,
      kind,
      plural: `${kind.toLowerCase()}s`,
      namespaced: true,
    }))
    view.kinds = { added: [...view.kinds.added, ...guessed], removed: [] }
  }
}
