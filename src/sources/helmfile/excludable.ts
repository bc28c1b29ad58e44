import { narrowed } from '../../helmfile/cli.ts'
import type { Project } from '../../helmfile/project.ts'
import { readReleases } from '../../helmfile/project.ts'
import { labelOf } from '../../objects/object.ts'
import type { Release } from '../../releases/release.ts'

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
  const hooked = wanted.filter(({ settings }) => settings.helmfileHooks.length > 0)
  const others = all.flatMap((it) => (wanted.includes(it) ? [] : (it.declaration ?? [])))
  if (project.options.runsPreapply || hooked.length === 0 || others.length === 0) return wanted
  const reached = (await readReleases(narrowed(project.invocation, others), project.userFlags, signal)).map(
    labelOf,
  )
  const rest = wanted.filter((it) => !hooked.includes(it) || !reached.includes(labelOf(it)))
  return rest.length === wanted.length ? wanted : excludable(project, all, rest, signal)
}
