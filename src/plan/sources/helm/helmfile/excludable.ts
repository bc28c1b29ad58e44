import { selectOnly } from '../../../../clients/helmfile/cli.ts'
import { type Project, readEnabledReleases } from '../../../../clients/helmfile/project.ts'
import { readsHelmfileCommand } from '../../../../clients/helmfile/state.ts'
import { namespacedName } from '../../../../objects/object.ts'
import type { Release } from '../release.ts'

/**
 * `helmfile sync` runs a release's hooks before it calls Helm, so only selectors can keep it from them. They do not reach
 * a nested helmfile that has its own, and match a namesake in another namespace.
 */
export async function excludable(
  project: Project,
  all: Release[],
  wanted: Release[],
  signal: AbortSignal,
): Promise<Release[]> {
  if (project.options.isApply) return wanted
  // Only `apply` can learn what such a hook prepares for a sync.
  const known = wanted.filter(({ declaration }) => !declaration || !readsHelmfileCommand(declaration))
  const hooked = known.filter(({ settings }) => settings.helmfileHooks.length > 0)
  const others = all.flatMap((it) => (known.includes(it) ? [] : (it.declaration ?? [])))
  if (hooked.length === 0 || others.length === 0) return known
  const reached = project.hasNamesakes
    ? all.map(namespacedName)
    : (await readEnabledReleases(selectOnly(project.invocation, others), project.userFlags, signal)).map(
        namespacedName,
      )
  const rest = known.filter((it) => !hooked.includes(it) || !reached.includes(namespacedName(it)))
  return rest.length === known.length ? known : excludable(project, all, rest, signal)
}
