import { existsSync } from 'node:fs'
import { join, relative } from 'node:path'
import type { HelmfileOptions } from '../../clients/helmfile/options.ts'
import type { ManifestSet } from '../../objects/manifests/parse.ts'
import type { Finding } from '../../plan/model/finding.ts'
import type { Declarations } from '../../plan/remedies/remedy.ts'
import type { WalkOptions } from '../../plan/sources/manifests/folder.ts'
import { readManifests } from '../../plan/sources/manifests/read.ts'
import type { Bundle } from '../../plan/sources/manifests/source.ts'
import { locateInTemplates } from '../../plan/sources/manifests/templates.ts'
import type { Session, SessionRuntime } from '../../state/session.ts'

// The heavier modules are loaded only when a flag asks for them, so that a check of files stays quick.

/** What `check` is pointed at: some paths or, with none, the helmfile. */
export interface CheckSource {
  paths: string[]
  walk: WalkOptions
  upgrades?: string
  helmfile: HelmfileOptions
}

export interface CheckInput extends ManifestSet {
  projectFindings: Finding[]
  /** The helmfile's releases. */
  bundles?: Bundle[]
  /** What its shipstep.yaml declares. */
  ofProject?: Declarations
}

export async function readInput(
  source: CheckSource,
  surroundings: SessionRuntime,
  stdin: NodeJS.ReadableStream,
  session: Session | undefined,
): Promise<CheckInput> {
  if (source.paths.length > 0) {
    const set = await readManifests(source.paths, stdin, { ...source.walk, signal: surroundings.signal })
    return { ...set, manifests: await locateInTemplates(set.manifests), projectFindings: [] }
  }
  const { checkProject } = await import('./project.ts')
  const { manifests, findings, ...rest } = await checkProject(source, surroundings, session)
  return {
    manifests: await locateInTemplates(manifests),
    skipped: 0,
    problems: [],
    projectFindings: findings,
    ...rest,
  }
}

/** The state to compare with. In a Git revision, it lies at the same paths. */
export async function readOlder(
  { paths, walk, helmfile }: CheckSource,
  { path, ref }: { path?: string; ref?: string },
  surroundings: SessionRuntime,
): Promise<Omit<CheckInput, 'projectFindings'>> {
  const read = async (place: string): Promise<Omit<CheckInput, 'projectFindings'>> => {
    if (paths.length === 0) {
      const [{ checkOffline }, { findOlderHelmfile: olderHelmfile }] = [
        await import('./project.ts'),
        await import('../../clients/helmfile/project.ts'),
      ]
      const file = olderHelmfile(helmfile, surroundings.env, place)
      return { ...(await checkOffline({ ...helmfile, file }, surroundings)), skipped: 0, problems: [] }
    }
    const older = ref
      ? paths.map((it) => join(place, relative('.', it))).filter((it) => existsSync(it))
      : [place]
    const exclude = walk.exclude?.flatMap((pattern) => [pattern, join(place, pattern)])
    const set = await readManifests(older, undefined, { ...walk, exclude, signal: surroundings.signal })
    if (!ref) return set
    // As they are named today, so that the same Applications claim them.
    const manifests = set.manifests.map((it) => ({ ...it, file: relative(place, it.file) }))
    return {
      ...set,
      manifests,
      problems: set.problems.map((it) => ({ ...it, file: `${ref}:${relative(place, it.file)}` })),
    }
  }
  if (!ref) return read(path ?? '')
  const { withCheckoutOf } = await import('./git-checkout.ts')
  return withCheckoutOf(ref, surroundings.env, read)
}
