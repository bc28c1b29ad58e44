import { readdir, readFile } from 'node:fs/promises'
import { join } from 'node:path'
import type { ChartId } from '../../../../clients/helm/record-format.ts'
import { type LocatedManifest, parseManifests } from '../../../../objects/manifests/parse.ts'
import { tryParseYaml } from '../../../../objects/manifests/yaml.ts'
import { applyMergePatch } from '../../../../objects/merge.ts'
import { isRecord } from '../../../../objects/object.ts'
import { textAt } from '../../../../objects/value-at.ts'
import { KUSTOMIZATION_FILE } from '../../manifests/kustomization.ts'
import { NotFollowed, withoutLogins } from '../not-followed.ts'
import { type HelmSpec, parseSource, type SourceSpec } from '../spec.ts'
import type { SourceRevision } from '../unit.ts'
import type { ChartClient } from './charts.ts'
import type { Clones } from './clones.ts'
import { manifestsOrThrow, readDirectorySource } from './directory.ts'
import {
  type Capabilities,
  expandVariables,
  templateFlags,
  type ValueFiles,
  type Variables,
} from './helm-flags.ts'
import { readTextFile, type Tree, unlessMissing } from './tree.ts'

export interface Repositories {
  clones: Clones
  charts: ChartClient
}

/** What Argo CD asks of its repo server. */
export interface RenderRequest extends Capabilities {
  name: string
  instanceName: string
  project: string
  sources: SourceSpec[]
  /** The revisions to use instead of each source's `targetRevision`. */
  revisions?: (string | undefined)[]
}

export interface ApplicationRender {
  manifests: LocatedManifest[]
  /** The first chart among the sources. */
  chart: ChartId | undefined
  revisions: SourceRevision[]
  /** The files in which the current checkout differs from what was rendered. */
  unseenEdits(): Promise<string[]>
}

interface OpenedSource {
  source: SourceSpec
  tree: Tree
  isGit: boolean
}

/** Renders an Application's sources as Argo CD's repo server does. */
export async function renderApplication(
  repositories: Repositories,
  request: RenderRequest,
): Promise<ApplicationRender> {
  const { clones, charts } = repositories
  request.sources.forEach(assertSupported)
  const opened: OpenedSource[] = []
  for (const [index, source] of request.sources.entries()) {
    const { repoURL, chart, targetRevision = '' } = source
    const revision = request.revisions?.[index] || targetRevision
    const isGit = !chart && !repoURL.startsWith('oci://')
    // For an OCI chart, Argo CD records the digest, which Helm does not take as a version.
    const version = revision.startsWith('sha256:') ? targetRevision : revision
    const tree = await (isGit
      ? clones.checkOut(repoURL, revision || 'HEAD')
      : charts.pull(repoURL, chart, version))
    opened.push({ source, tree, isGit })
  }
  const parts = []
  for (const it of opened)
    if (it.source.path || !it.isGit || !it.source.ref)
      parts.push(await renderSource(charts, request, it, opened))
  return {
    manifests: parts.flatMap(({ manifests }) => manifests),
    chart: parts.find(({ chart }) => chart)?.chart,
    revisions: opened.map(({ source, tree }) => ({
      repoURL: withoutLogins(source.repoURL),
      targetRevision: source.targetRevision || 'HEAD',
      revision: tree.revision,
    })),
    async unseenEdits() {
      const edits: string[] = []
      for (const { source, tree } of opened.filter(({ isGit }) => isGit))
        edits.push(...(await clones.unseenEdits(source.repoURL, source.targetRevision || 'HEAD', tree)))
      return [...new Set(edits)]
    },
  }
}

function assertSupported({ plugin, kustomize }: SourceSpec): void {
  if (plugin) throw new NotFollowed('its source is a plugin')
  if (kustomize) throw new NotFollowed('its source is a Kustomize folder')
}

async function renderSource(
  charts: ChartClient,
  request: RenderRequest,
  { source: declared, tree, isGit }: OpenedSource,
  all: OpenedSource[],
): Promise<Pick<ApplicationRender, 'manifests' | 'chart'>> {
  const folder = tree.resolve(isGit ? (declared.path ?? '') : '.')
  const names = await unlessMissing(readdir(folder))
  if (!names)
    throw new NotFollowed(
      `${withoutLogins(declared.repoURL)} has no folder ${declared.path} at ${tree.revision}`,
      'Check its path and its revision.',
    )
  const source = await withOverrides(declared, folder, request.instanceName)
  const isDiscovered = !source.helm && !source.directory
  if (isDiscovered && names.some((name) => KUSTOMIZATION_FILE.test(name)))
    assertSupported({ ...source, kustomize: {} })
  if (!source.helm && !(isDiscovered && names.includes('Chart.yaml')))
    return { manifests: await readDirectorySource(folder, source), chart: undefined }

  const helm: HelmSpec = source.helm ?? {}
  const variables = buildVariables(request, source, tree.revision)
  const locate = (written: string): string => {
    const [first = '', ...rest] = written.split('/')
    const referred = all.find((it) => it.source.ref && `$${it.source.ref}` === first)
    const path = expandVariables(referred ? rest.join('/') : written, variables)
    if (/^[a-z][\w+.-]*:/i.test(path))
      throw new NotFollowed(`its value file ${withoutLogins(path)} is remote`)
    if (/[*?[]/.test(path)) throw new NotFollowed(`its value file ${path} is a pattern`, 'List the files.')
    return referred ? referred.tree.resolve(path) : tree.resolve(path, folder)
  }
  const flags = templateFlags(helm, await copyValueFiles(charts, helm, locate), request, variables)
  const output = await charts.template(tree, folder, helm.releaseName || request.name, flags)
  const metadata = tryParseYaml(await readTextFile(join(folder, 'Chart.yaml')))
  const [name, version, home] = ['name', 'version', 'home'].map((key) => textAt(metadata, [key]))
  return {
    manifests: manifestsOrThrow(parseManifests(output, 'its render')),
    chart: { name, version, home },
  }
}

/**
 * Merges in the folder's `.argocd-source*.yaml`, which Argo CD's image updater writes. They may change anything but
 * the source's location.
 */
async function withOverrides(source: SourceSpec, folder: string, instanceName: string): Promise<SourceSpec> {
  let merged = source
  for (const name of ['.argocd-source.yaml', `.argocd-source-${instanceName}.yaml`]) {
    const text = name.includes('/') ? undefined : await readTextFile(join(folder, name))
    const overrides = text?.replace(/^\s*#.*/gm, '').trim() ? tryParseYaml(text) : {}
    if (!isRecord(overrides)) throw new NotFollowed(`its ${name} is no YAML mapping`, 'Correct that file.')
    merged = parseSource(applyMergePatch(merged, overrides), name)
  }
  assertSupported(merged)
  const { repoURL, path, chart, targetRevision } = source
  return { ...merged, repoURL, path, chart, targetRevision }
}

async function copyValueFiles(
  charts: ChartClient,
  helm: HelmSpec,
  locate: (path: string) => string,
): Promise<ValueFiles> {
  const copyOf = async (path: string, mayLack = false): Promise<string[]> => {
    if ((await readTextFile(locate(path))) !== undefined)
      return [await charts.writePrivateFile(await readFile(locate(path)))]
    if (mayLack) return []
    throw new NotFollowed(
      `its value file ${path} does not exist`,
      'Argo CD will fail in the same way. Add the file.',
    )
  }
  const files: ValueFiles = { values: [], parameters: [] }
  for (const path of new Set(helm.valueFiles))
    files.values.push(...(await copyOf(path, helm.ignoreMissingValueFiles)))
  // As in Argo CD, `valuesObject` replaces `values`, and is not merged with it.
  const inline = helm.valuesObject ? JSON.stringify(helm.valuesObject) : helm.values
  if (inline) files.values.push(await charts.writePrivateFile(inline))
  for (const { name, path } of helm.fileParameters ?? [])
    for (const file of await copyOf(path)) files.parameters.push({ name, file })
  return files
}

function buildVariables(
  { instanceName, namespace, project }: RenderRequest,
  source: SourceSpec,
  revision: string,
): Variables {
  return {
    ARGOCD_APP_NAME: instanceName,
    ARGOCD_APP_NAMESPACE: namespace,
    ARGOCD_APP_PROJECT_NAME: project,
    ARGOCD_APP_REVISION: revision,
    ARGOCD_APP_REVISION_SHORT: revision.slice(0, 7),
    ARGOCD_APP_REVISION_SHORT_8: revision.slice(0, 8),
    ARGOCD_APP_SOURCE_REPO_URL: source.repoURL,
    ARGOCD_APP_SOURCE_PATH: source.path ?? '',
    ARGOCD_APP_SOURCE_TARGET_REVISION: source.targetRevision ?? '',
  }
}
