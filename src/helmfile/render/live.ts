import { mkdir, readFile, writeFile } from 'node:fs/promises'
import { delimiter, join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import type { KubeClient } from '../../kube/client.ts'
import type { Discovery, KindChanges } from '../../kube/discovery.ts'
import type { Log } from '../../log.ts'
import type { Definition } from '../../objects/crd.ts'
import { definitionIn } from '../../objects/crd.ts'
import { kindKeyOf } from '../../objects/object.ts'
import { withPrivateFolder } from '../../temporary.ts'
import { interceptedHelmfile } from '../cli.ts'
import { askHelm } from '../helm.ts'
import { parseHelmArgs } from '../helm-args.ts'
import type { Project } from '../project.ts'
import { releaseCalled } from '../project.ts'
import type { Release } from '../state.ts'
import { labelOf } from '../state.ts'
import { reuseArgs } from '../sync.ts'
import type { Answer, HelmCall } from '../wrapper/server.ts'
import type { Render } from './output.ts'
import { helmInView, renderRelease } from './release.ts'

export interface LiveCluster {
  kube: KubeClient
  discovery: Discovery
  log: Log
  /** Releases that Helm cannot render, such as stuck ones. */
  skips: (release: Release) => boolean
}

/**
 * Renders what the sync will apply, in its order. `helmfile diff` calls Helm with the sync's own charts and values,
 * and runs no sync hook. The wrapper turns each of those calls into a dry run of the upgrade.
 */
export async function renderLive(project: Project, cluster: LiveCluster): Promise<Render[]> {
  const renders = new Map<Release, Render>()
  const outdated = await renderPass(project, cluster, renders)
  // Every `crds/` is applied before the sync, so a chart may ask about a kind that a later chart brings.
  if (outdated.length > 0) await renderPass(project, cluster, renders, outdated)
  return [...renders.values()]
}

/** Renders some releases a second time, to see what differs. */
export async function renderAgain(
  project: Project,
  cluster: LiveCluster,
  first: Render[],
  releases: Release[],
): Promise<Render[]> {
  const renders = new Map(first.map((render) => [render.release, render]))
  await renderPass(project, cluster, renders, releases)
  return releases.flatMap((release) => renders.get(release) ?? [])
}

/** Fills in `renders`. Gives the releases that saw other kinds than they will in the sync. */
async function renderPass(
  project: Project,
  { kube, discovery, log, skips }: LiveCluster,
  renders: Map<Release, Render>,
  only?: Release[],
): Promise<Release[]> {
  const seen: { release: Release; kinds: KindChanges; kindsNow: () => KindChanges }[] = []
  const answer = async ({ args, cwd }: HelmCall): Promise<Answer> => {
    const call = parseHelmArgs(args)
    const release = releaseCalled(project, call)
    // helmfile renders a chart before it patches it, and does so before it syncs any release of that file.
    const isForPatches = call.verb === 'template'
    const kindsNow = (): KindChanges =>
      discovery.changesBy(definitionsBefore(project, renders, release, isForPatches))
    const renderer = { project, kube, cwd, kinds: kindsNow() }
    if (release) seen.push({ release, kinds: renderer.kinds, kindsNow })
    if (isForPatches) {
      const result = await helmInView(renderer, args)
      return { ...result, exitCode: result.exitCode ?? 1 }
    }
    if (release && (only?.includes(release) ?? true)) {
      log.progress(`Rendering ${labelOf(release)}`)
      renders.set(
        release,
        skips(release) ? { release, objects: [] } : await renderRelease(renderer, release, call),
      )
    }
    return { exitCode: 0 }
  }

  const invocation = only
    ? { ...project.invocation, selectors: only.map(selectorOf), needs: [] }
    : project.invocation
  // The last flag takes the place of the file's `diffArgs`.
  const args = [
    'diff',
    '--concurrency=1',
    ...invocation.needs,
    ...reuseArgs(project),
    '--diff-args=--no-color',
  ]
  const interception = { helmBinary: project.helm.binary, verbs: ['diff', 'template'], answer }
  await withDiffPlugin(project, kube.signal, (env) =>
    interceptedHelmfile({ ...invocation, env }, args, interception, { signal: kube.signal }),
  )
  return [
    ...new Set(
      seen
        .filter(({ kinds, kindsNow }) => !isDeepStrictEqual(kinds, kindsNow()))
        .map(({ release }) => release),
    ),
  ]
}

/** The CRDs that will be in place when Helm renders this release: every `crds/`, and earlier releases' templates. */
function definitionsBefore(
  { options }: Project,
  renders: Map<Release, Render>,
  release: Release | undefined,
  isForPatches: boolean,
): Definition[] {
  const all = [...renders.values()]
  const own = all.findIndex((render) =>
    isForPatches ? render.release.file === release?.file : render.release === release,
  )
  const definitions = all.flatMap(({ objects }, index) =>
    objects
      .filter(({ origin }) => (origin === 'crds' ? !options.skipCrds : own < 0 || index < own))
      .flatMap(({ manifest }) => definitionIn(manifest) ?? []),
  )
  return [...new Map(definitions.map((definition) => [kindKeyOf(definition), definition])).values()]
}

function selectorOf({ name, declaredNamespace }: Release): string {
  return declaredNamespace ? `name=${name},namespace=${declaredNamespace}` : `name=${name}`
}

/** For some settings, helmfile looks up the diff plugin's version. The plugin itself is never run. */
async function withDiffPlugin<T>(
  { helm, invocation: { env } }: Project,
  signal: AbortSignal | undefined,
  use: (env: NodeJS.ProcessEnv) => Promise<T>,
): Promise<T> {
  const folders = (await askHelm(helm.binary, ['env', 'HELM_PLUGINS'], { env, signal })).stdout.trim()
  const { default: glob } = await import('fast-glob')
  for (const cwd of folders.split(delimiter)) {
    for (const file of await glob('*/plugin.yaml', { cwd, absolute: true }))
      if (/^name: *["']?diff["']?\s*$/m.test(await readFile(file, 'utf8'))) return use(env)
  }
  return withPrivateFolder('plugins', async (folder) => {
    await mkdir(join(folder, 'diff'))
    await writeFile(join(folder, 'diff', 'plugin.yaml'), 'name: diff\nversion: 99.0.0\n')
    return use({ ...env, HELM_PLUGINS: `${folders}${delimiter}${folder}` })
  })
}
