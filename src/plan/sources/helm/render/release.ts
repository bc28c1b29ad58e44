import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { dryRunArgs, type HelmArgs, withOnlyValues } from '../../../../clients/helm/args.ts'
import { type Helm, supports, TAKES_OWNERSHIP_SINCE } from '../../../../clients/helm/binary.ts'
import { chartValuesOf, droppedKeys } from '../../../../clients/helm/chart-values.ts'
import {
  chartOf,
  deployHooksOf,
  type HelmRecord,
  hashRecord,
  measureRecord,
  recordSchema,
} from '../../../../clients/helm/record-format.ts'
import { type RevisionContent, readWholeRecord } from '../../../../clients/helm/records.ts'
import { HelmfileError, toHelmfileError } from '../../../../clients/helmfile/cli.ts'
import { parseManifests, parseValidManifests } from '../../../../objects/manifests/parse.ts'
import { namespacedName } from '../../../../objects/object.ts'
import type { ChildResult } from '../../../../util/child.ts'
import { withPrivateFolder } from '../../../../util/temporary.ts'
import { awaitAll } from '../../../../util/time.ts'
import type { RenderCall } from './call.ts'
import type { ChartFiles } from './chart-files.ts'
import { crdFilesIn, renderCrds, renderCrdsWithHelm } from './crds.ts'
import { findIgnoredValues, type RenderWith } from './ignored-values.ts'
import { type RenderInputs, sha256 } from './inputs.ts'
import {
  asRendered,
  chunksOf,
  formatAsHelmOutput,
  hookEventsOf,
  isInCrds,
  parseHelmOutput,
  type Render,
} from './output.ts'
import { type Renderer, runHelmInView } from './renderer.ts'

export interface ReleaseToRender extends RenderCall {
  files: ChartFiles | undefined
  /** Covers the chart, the values and the flags. It is undefined if they cannot all be known. */
  hash: Omit<RenderInputs, 'reads'> | undefined
  /** The release is rendered a second time, only to find random values. */
  isSecond: boolean
  isPatched: boolean
  /** An earlier run has read the deployed revision's manifests. */
  isDeployedValid: boolean
}

/** Renders a release with a dry run of the very upgrade that the sync will run. */
export async function renderWithHelm(renderer: Renderer, request: ReleaseToRender): Promise<Render> {
  const { project, kube, reads, history } = renderer
  const { release, upgrade, files, hash, isPatched, isSecond } = request
  const subject = `Rendering release ${namespacedName(release)}`
  const [result, oldChart, deployed] = await awaitAll([
    runHelmInView(renderer, dryRunArgs(upgrade, project.helm), subject),
    history && !isSecond ? readWholeRecord(kube, history.current).then(chartValuesOf) : undefined,
    history?.current.content(),
  ])
  if (result.exitCode !== 0)
    return { release, objects: [], failure: renderFailure(project.helm, subject, result) }

  const json = extractJson(result)
  const record = parseRecord(json, subject)
  const digests = hashRecord(record)
  const isKnown = request.isDeployedValid && digests.renderHash === deployed?.renderHash
  const hooks = deployHooksOf(record).map(({ path, manifest }) => ({ name: path, text: manifest }))
  const crdsText = await renderCrds(renderer, upgrade, record, files, subject)
  const crds = parseHelmOutput(crdsText, release, { isWanted: isInCrds })
  const templates = parseHelmOutput(`${record.manifest}\n${formatAsHelmOutput(hooks)}`, release, {
    parse: isKnown ? parseValidManifests : parseManifests,
  })
  const renderWith: RenderWith = (values) =>
    withPrivateFolder('values', async (scratch) => {
      const file = join(scratch, 'values.json')
      await writeFile(file, JSON.stringify(values ?? {}), { mode: 0o600 })
      const args = dryRunArgs(withOnlyValues(upgrade, file), project.helm)
      const other = await runHelmInView(renderer, args, subject)
      return other.exitCode === 0 ? parseRecord(extractJson(other), subject) : undefined
    })
  const first = history?.latest.number === 1 && !isSecond ? history.latest : undefined
  const mayEqualFirstRevision =
    first &&
    hash?.onRevision !== false &&
    differsOnlyInRender(record, digests.renderHash, await first.content())
  return {
    release,
    objects: [...crds, ...templates],
    chart: chartOf(record),
    // helmfile turns a patched release into a chart of finished manifests, so other values would change nothing.
    ignoredValues:
      oldChart && (await findIgnoredValues(record, oldChart, isPatched ? undefined : renderWith)),
    droppedValues: deployed && droppedKeys(deployed.values, record),
    recordSize: measureRecord(json, record),
    inputs: hash && { ...hash, reads },
    lookups: [...reads.keys()],
    ...digests,
    // helm-diff renders every release as revision 1. So to `helmfile apply`, a chart that prints its revision is
    // unchanged after its install.
    ...(mayEqualFirstRevision && {
      renderHash: await hashOfRender({ ...renderer, revisionShift: -1 }, upgrade),
    }),
    crdsHash: hashCrds(crdsText),
    crdFiles: crdFilesIn(files, crds, crdsText),
  }
}

/** Hashes the files of `crds/` in Helm's output, which may have templates too, and more blank lines. */
function hashCrds(output: string): string {
  return sha256(
    JSON.stringify(chunksOf(output).flatMap(({ file, text }) => (file && isInCrds(file) ? text.trim() : []))),
  )
}

function differsOnlyInRender(record: HelmRecord, renderHash: string, deployed: RevisionContent): boolean {
  return (
    renderHash !== deployed.renderHash &&
    isDeepStrictEqual([chartOf(record), record.config ?? {}], [deployed.chart, deployed.values ?? {}])
  )
}

/** Renders only to compare the result. It returns undefined if Helm fails. */
export async function hashOfRender(renderer: Renderer, upgrade: HelmArgs): Promise<string | undefined> {
  const subject = `Rendering release ${upgrade.release}`
  const result = await runHelmInView(renderer, dryRunArgs(upgrade, renderer.project.helm), subject)
  return result.exitCode === 0 ? hashRecord(parseRecord(extractJson(result), subject)).renderHash : undefined
}

/**
 * Rebuilds a cached render from the release's record. The `crds/` come from the chart, since a record lacks those of
 * subcharts.
 */
export async function renderFromRecord(
  renderer: Renderer,
  { release, upgrade, files }: ReleaseToRender,
  record: RevisionContent,
  crdFiles: string[] | undefined,
): Promise<Render> {
  const { chart, renderHash, contentHash, values } = record
  const text = crdFiles
    ? formatAsHelmOutput(
        // The decoder drops a byte order mark, as Helm does.
        crdFiles.map((file) => ({
          name: `${chart.name}/${file}`,
          text: new TextDecoder().decode(files?.all.get(file)),
        })),
      )
    : await renderCrdsWithHelm(
        renderer,
        upgrade,
        { manifest: '', config: values, chart: { metadata: chart } },
        `Rendering release ${namespacedName(release)}`,
      )
  const hooks = record.hooks().filter((hook) => hookEventsOf(hook).some((event) => !event.startsWith('test')))
  const objects = [
    ...parseHelmOutput(text, release, { isWanted: isInCrds, parse: parseValidManifests }),
    ...asRendered(record.templates(), 'template'),
    ...asRendered(hooks, 'hook'),
  ]
  return { release, objects, chart, renderHash, contentHash, crdsHash: hashCrds(text), crdFiles }
}

function renderFailure(helm: Helm, subject: string, result: ChildResult): HelmfileError {
  const failure = toHelmfileError(subject, result)
  if (supports(helm, TAKES_OWNERSHIP_SINCE) || !result.stderr.includes('cannot be imported')) return failure
  return new HelmfileError(
    failure.message,
    `Helm ${helm.version} cannot render a release that adopts an object. Use Helm ${TAKES_OWNERSHIP_SINCE} or later, or give the object that label and those annotations yourself.`,
  )
}

/** Returns the JSON in Helm's output, which may follow a line about the chart that it has pulled. */
function extractJson({ stdout }: ChildResult): string {
  return stdout.slice(stdout.search(/^\{"/m))
}

function parseRecord(json: string, subject: string): HelmRecord {
  try {
    return recordSchema.parse(JSON.parse(json))
  } catch {
    // The parser's own message would quote the release's Secrets.
    throw new HelmfileError(
      `${subject}: Helm's output cannot be read`,
      'shipstep is tested with Helm 3.19 and 4.2.',
    )
  }
}
