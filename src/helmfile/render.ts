import { mkdtemp, readdir, readFile, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join, relative } from 'node:path'
import { type LocatedManifest, parseManifests } from '../manifests/parse.ts'
import { HelmfileError, helmfile } from './cli.ts'
import { type Flag, formatFlags, parseFlags, valueFlags } from './flags.ts'
import type { Project } from './project.ts'
import { labelOf, type Release } from './state.ts'

export interface Rendered extends LocatedManifest {
  release: Release
  /** Helm applies templates on every sync, hooks at their events, and `crds/` only on a first install. */
  origin: 'template' | 'hook' | 'crds'
}

/** What charts may ask of the cluster while they render. */
export interface ClusterFacts {
  version: string
  capabilities: string[]
  isUpgrade: (release: Release) => boolean
}

// Linux takes no argument over 128 KiB. Only a chart that cannot be rendered with the server misses the rest.
const MAX_CAPABILITY_BYTES = 100_000

/** Renders the releases that the sync will install, as near as can be to how it will render them. */
export async function render(
  project: Project,
  cluster: ClusterFacts | undefined,
  signal: AbortSignal | undefined,
): Promise<Rendered[]> {
  const groups = new Map<string, Release[]>()
  const flagsOf = (release: Release): Flag[] => [
    ...valueFlags([...parseFlags(release.file.syncArgs).flags, ...project.userFlags]),
    ...(cluster?.isUpgrade(release) ? [{ name: '--is-upgrade' }] : []),
  ]
  for (const release of project.releases.filter(({ installed }) => installed)) {
    const key = formatFlags(flagsOf(release))
    groups.set(key, [...(groups.get(key) ?? []), release])
  }

  const renderGroup = async (releases: Release[]): Promise<Rendered[]> => {
    const [first] = releases
    if (!first) return []
    const attempt = (flags: Flag[]): Promise<Rendered[]> =>
      template(project, releases, [...flagsOf(first), ...flags], signal)
    if (!cluster) return attempt([])
    const capabilities = [
      { name: '--kube-version', value: cluster.version },
      { name: '--api-versions', value: cluster.capabilities.join(',').slice(0, MAX_CAPABILITY_BYTES) },
    ]
    try {
      // With the server, so that `lookup` works. Whether Helm 4 may adopt an object is judged later.
      const adopt = project.helm.major >= 4 ? [{ name: '--take-ownership' }] : []
      return await attempt([{ name: '--dry-run', value: 'server' }, ...adopt, ...capabilities])
    } catch (error) {
      if (!(error instanceof HelmfileError)) throw error
    }
    // Helm cannot render, with the server, a chart whose CRDs have yet to arrive. Only that chart does without.
    if (releases.length > 1)
      return inTurn(
        releases.map((release) => [release]),
        renderGroup,
      )
    return attempt(capabilities)
  }
  return inTurn([...groups.values()], renderGroup)
}

async function inTurn(
  groups: Release[][],
  renderGroup: (releases: Release[]) => Promise<Rendered[]>,
): Promise<Rendered[]> {
  const rendered: Rendered[][] = []
  for (const group of groups) rendered.push(await renderGroup(group))
  return rendered.flat()
}

async function template(
  project: Project,
  releases: Release[],
  flags: Flag[],
  signal: AbortSignal | undefined,
): Promise<Rendered[]> {
  const isAll = releases.length === project.releases.filter(({ installed }) => installed).length
  const selectors = isAll ? project.invocation.selectors : releases.map(selectorOf)
  // On stdout nothing tells releases apart, nor `crds/` from templates. The folder is private: it gets Secrets.
  const folder = await mkdtemp(join(tmpdir(), 'shipstep-render-'))
  try {
    const args = [
      'template',
      '--include-crds',
      '--skip-tests',
      `--output-dir=${folder}`,
      '--output-dir-template={{ .OutputDir }}/in-{{ .Release.Namespace }}/{{ .Release.Name }}',
      `--args=${formatFlags(flags)}`,
    ]
    await helmfile({ ...project.invocation, selectors }, args, { signal })
    const rendered = releases.map((release) =>
      readRelease(join(folder, `in-${release.declaredNamespace}`, release.name), release),
    )
    return (await Promise.all(rendered)).flat()
  } finally {
    await rm(folder, { recursive: true, force: true })
  }
}

function selectorOf({ name, declaredNamespace }: Release): string {
  return declaredNamespace ? `name=${name},namespace=${declaredNamespace}` : `name=${name}`
}

async function readRelease(folder: string, release: Release): Promise<Rendered[]> {
  const entries = await readdir(folder, { recursive: true, withFileTypes: true })
  const paths = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name))
  const rendered: Rendered[] = []
  for (const path of paths.sort()) {
    const file = relative(folder, path)
    const { manifests, problems } = parseManifests(await readFile(path, 'utf8'), file)
    const [problem] = problems
    if (problem) {
      throw new HelmfileError(
        `Release ${labelOf(release)}: line ${problem.line} of the rendered ${file}: ${problem.message}`,
        'See it with `helmfile template`.',
      )
    }
    const isCrds = /^[^/]+(\/charts\/[^/]+)*\/crds\//.test(file)
    for (const located of manifests) {
      const isHook = located.manifest.metadata.annotations?.['helm.sh/hook'] !== undefined
      const origin = isCrds ? 'crds' : isHook ? 'hook' : 'template'
      rendered.push({ ...located, defaultNamespace: release.namespace, release, origin })
    }
  }
  return rendered
}
