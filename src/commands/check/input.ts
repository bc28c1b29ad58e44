import { existsSync } from 'node:fs'
import { join, relative } from 'node:path'
import type { ManifestSet } from '../../objects/manifests/parse.ts'
import type { Finding } from '../../plan/model/finding.ts'
import type { Declarations } from '../../plan/remedies/remedy.ts'
import type { WalkOptions } from '../../plan/sources/manifests/folder.ts'
import { readManifests } from '../../plan/sources/manifests/read.ts'
import type { Bundle } from '../../plan/sources/manifests/source.ts'
import { locateInTemplates } from '../../plan/sources/manifests/templates.ts'
import type { Session, SessionConfig } from '../../state/session.ts'

// The heavier modules are imported only when a flag asks for them, so that a check of files stays quick.

/** What `check` reads: the paths or, if there are none, the helmfile. */
export interface CheckSource {
  paths: string[]
  walk: WalkOptions
  modulesFolder: string | undefined
  stdin: () => NodeJS.ReadableStream
}

export interface CheckInput extends ManifestSet {
  projectFindings: Finding[]
  /** The helmfile's releases, if it was rendered offline. */
  bundles?: Bundle[]
  /** What the helmfile's shipstep.yaml declares. */
  ofProject?: Declarations
}

/** Where the state to compare with is: in a file or folder, or in a Git revision. */
export type OlderState = { path: string } | { ref: string }

export type OlderInput = Omit<CheckInput, 'projectFindings'>

export async function readInput(
  config: SessionConfig,
  source: CheckSource,
  session: Session | undefined,
): Promise<CheckInput> {
  if (source.paths.length > 0) {
    const set = await readManifests(source.paths, source.stdin(), { ...source.walk, signal: config.signal })
    return { ...set, manifests: await locateInTemplates(set.manifests), projectFindings: [] }
  }
  const { checkProject } = await import('./project.ts')
  const { manifests, findings, ...rest } = await checkProject(config, source.modulesFolder, session)
  return {
    manifests: await locateInTemplates(manifests),
    skipped: 0,
    problems: [],
    projectFindings: findings,
    ...rest,
  }
}

/** Reads the older state to compare with. In a Git revision it is at the same paths as the input. */
export async function readOlder(
  config: SessionConfig,
  source: CheckSource,
  older: OlderState,
): Promise<OlderInput> {
  const read = (place: string): Promise<OlderInput> =>
    source.paths.length > 0 ? readOlderFiles(config, source, older, place) : renderOlderProject(config, place)
  if ('path' in older) return read(older.path)
  const { withCheckoutOf } = await import('./git-checkout.ts')
  return withCheckoutOf(older.ref, config, read)
}

async function renderOlderProject(config: SessionConfig, folder: string): Promise<OlderInput> {
  const { checkOffline } = await import('./project.ts')
  const { findOlderHelmfile } = await import('../../clients/helmfile/project.ts')
  const file = findOlderHelmfile(config.helmfile, config.env, folder)
  return { ...(await checkOffline({ ...config.helmfile, file }, config)), skipped: 0, problems: [] }
}

async function readOlderFiles(
  { signal }: SessionConfig,
  { paths, walk }: CheckSource,
  older: OlderState,
  place: string,
): Promise<OlderInput> {
  const options = {
    ...walk,
    exclude: walk.exclude?.flatMap((pattern) => [pattern, join(place, pattern)]),
    signal,
  }
  if ('path' in older) return readManifests([place], undefined, options)

  const olderPaths = paths.map((it) => join(place, relative('.', it))).filter((it) => existsSync(it))
  const set = await readManifests(olderPaths, undefined, options)
  return {
    ...set,
    // Give the files today's paths, so that the same Applications claim them.
    manifests: set.manifests.map((it) => ({ ...it, file: relative(place, it.file) })),
    problems: set.problems.map((it) => ({ ...it, file: `${older.ref}:${relative(place, it.file)}` })),
  }
}
