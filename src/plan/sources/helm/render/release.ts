import { readFileSync } from 'node:fs'
import { writeFile } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { asUpgrade, dryRunArgs, type HelmArgs, withOnlyValues } from '../../../../clients/helm/args.ts'
import { type Helm, supports, TAKES_OWNERSHIP_SINCE } from '../../../../clients/helm/binary.ts'
import { parseHelmfileArgs } from '../../../../clients/helm/flags.ts'
import {
  chartOf,
  deployHooksOf,
  type HelmRecord,
  hashRecord,
  measureRecord,
  recordSchema,
} from '../../../../clients/helm/record-format.ts'
import type { ReleaseHistory, RevisionContent } from '../../../../clients/helm/records.ts'
import { HelmfileError, toHelmfileError } from '../../../../clients/helmfile/cli.ts'
import type { DeclaredRelease } from '../../../../clients/helmfile/state.ts'
import { syncFlagsFor } from '../../../../clients/helmfile/sync-command.ts'
import { namespacedName } from '../../../../objects/object.ts'
import type { RenderCacheEntry } from '../../../../state/ledger/render-cache.ts'
import type { ChildResult } from '../../../../util/child.ts'
import { withPrivateFolder } from '../../../../util/temporary.ts'
import { hashChart } from './chart-files.ts'
import { crdFilesIn, renderCrds, renderCrdsWithHelm } from './crds.ts'
import { findIgnoredValues, type RenderWith } from './ignored-values.ts'
import { hasHiddenInputs, hashHelmCall, inputsHmac, type RenderInputs, repeatLookups } from './inputs.ts'
import {
  asRendered,
  formatAsHelmOutput,
  hookEventsOf,
  isInCrds,
  parseHelmOutput,
  type Render,
} from './output.ts'
import { type Renderer, runHelmInView } from './renderer.ts'

/** The caches that may spare a release its render, and the history that they are checked against. */
export interface RenderCaches {
  /** The release's render in an earlier plan of this run. */
  earlier: Render | undefined
  cacheEntry: RenderCacheEntry | undefined
  history: ReleaseHistory | undefined
  /** The cluster's version, and its kinds as Helm will see them. */
  cluster: string[]
  /** Whether a later plan could make use of the render's inputs. */
  keepsInputs: boolean
  /** The release is rendered a second time, only to find random values. */
  isSecond: boolean
  isPatched: boolean
}

/** Renders a release with a dry run of the very upgrade that the sync will run, unless the result is known. */
export async function renderRelease(
  renderer: Renderer,
  release: DeclaredRelease,
  diffCall: HelmArgs,
  caches: RenderCaches,
): Promise<Render> {
  const { project, kube, secrets, cwd } = renderer
  const { earlier, cacheEntry, history } = caches
  const { syncArgs, templateArgs } = release.file
  const syncFlags = [...release.signatureFlags, ...syncFlagsFor(project, syncArgs)]
  const upgrade = asUpgrade(diffCall, syncFlags, parseHelmfileArgs(templateArgs).flags)
  const isKnowable = (caches.keepsInputs || cacheEntry?.seal) && !hasHiddenInputs(upgrade.flags)
  const chart = isKnowable ? await hashChart(project, upgrade, cwd, kube.signal) : undefined
  const surroundings = [project.helm.printedVersion, namespacedName(release), caches.cluster]
  const callHash = chart && (await hashHelmCall(upgrade.flags, cwd, chart, surroundings))
  const recordVersion = history && `${history.latest.record.uid}@${history.latest.record.resourceVersion}`

  if (callHash && callHash.digest === earlier?.inputs?.digest && recordVersion === earlier.recordVersion) {
    const again = await repeatLookups(kube, secrets, earlier.inputs.reads.keys())
    if (isDeepStrictEqual(again, earlier.inputs.reads)) return { ...earlier, release, second: undefined }
  }
  if (callHash && cacheEntry && history?.latest.status === 'deployed') {
    const inputs = { ...callHash, reads: await repeatLookups(kube, secrets, cacheEntry.reads) }
    const record = await history.latest.content()
    if (inputsHmac(inputs, record.hmacKey) === cacheEntry.seal)
      return {
        ...(await renderFromRecord(renderer, release, upgrade, record, cacheEntry)),
        release,
        inputs,
        lookups: cacheEntry.reads,
        recordVersion,
      }
  }

  const render = await renderWithHelm(renderer, release, upgrade, caches, callHash)
  return render.failure ? render : { ...render, recordVersion }
}

/**
 * Renders a release by running Helm. `callHash` covers the chart, the values and the flags, and is undefined if the
 * render is not to be cached.
 */
async function renderWithHelm(
  renderer: Renderer,
  release: DeclaredRelease,
  upgrade: HelmArgs,
  caches: RenderCaches,
  callHash: Omit<RenderInputs, 'reads'> | undefined,
): Promise<Render> {
  const { project, cwd, reads } = renderer
  const { history, isPatched } = caches
  const oldChart = caches.isSecond ? undefined : (await history?.current.content())?.chartValues
  const subject = `Rendering release ${namespacedName(release)}`
  const result = await runHelmInView(renderer, dryRunArgs(upgrade, project.helm), subject)
  if (result.exitCode !== 0)
    return { release, objects: [], failure: renderFailure(project.helm, subject, result) }

  const json = extractJson(result)
  const record = parseRecord(json, subject)
  const hooks = deployHooksOf(record).map(({ path, manifest }) => ({ name: path, text: manifest }))
  const crdsText = await renderCrds(renderer, upgrade, record, subject)
  const crds = parseHelmOutput(crdsText, release, isInCrds)
  const objects = [...crds, ...parseHelmOutput(`${record.manifest}\n${formatAsHelmOutput(hooks)}`, release)]
  const renderWith: RenderWith = (values) =>
    withPrivateFolder('values', async (scratch) => {
      const file = join(scratch, 'values.json')
      await writeFile(file, JSON.stringify(values ?? {}), { mode: 0o600 })
      const args = dryRunArgs(withOnlyValues(upgrade, file), project.helm)
      const other = await runHelmInView(renderer, args, subject)
      return other.exitCode === 0 ? parseRecord(extractJson(other), subject) : undefined
    })
  const digests = hashRecord(record)
  const first = history?.latest.number === 1 && !caches.isSecond ? history.latest : undefined
  const mayEqualFirstRevision =
    first &&
    callHash?.onRevision !== false &&
    differsOnlyInRender(record, digests.renderHash, await first.content())
  return {
    release,
    objects,
    chart: chartOf(record),
    // helmfile turns a patched release into a chart of finished manifests, so other values would change nothing.
    ignoredValues:
      oldChart && (await findIgnoredValues(record, oldChart, isPatched ? undefined : renderWith)),
    recordSize: measureRecord(json, record),
    inputs: callHash && { ...callHash, reads },
    lookups: [...reads.keys()],
    renderHash: digests.renderHash,
    contentHash: digests.contentHash,
    ...(mayEqualFirstRevision && { renderHash: await hashAsFirstRevision(renderer, upgrade, subject) }),
    crdFiles: crdFilesIn(resolve(cwd, upgrade.chart), crds, crdsText),
  }
}

function differsOnlyInRender(record: HelmRecord, renderHash: string, deployed: RevisionContent): boolean {
  return (
    renderHash !== deployed.renderHash &&
    isDeepStrictEqual([chartOf(record), record.config ?? {}], [deployed.chart, deployed.values ?? {}])
  )
}

/**
 * Hashes the render as revision 1, which is how helm-diff renders every release. So to `helmfile apply`, a chart that
 * prints its revision is unchanged after its install.
 */
async function hashAsFirstRevision(
  renderer: Renderer,
  upgrade: HelmArgs,
  subject: string,
): Promise<string | undefined> {
  const args = dryRunArgs(upgrade, renderer.project.helm)
  const result = await runHelmInView({ ...renderer, revisionShift: -1 }, args, subject)
  return result.exitCode === 0 ? hashRecord(parseRecord(extractJson(result), subject)).renderHash : undefined
}

/**
 * Rebuilds a cached render from the release's record. The `crds/` come from the chart, since a record lacks those of
 * subcharts.
 */
async function renderFromRecord(
  renderer: Renderer,
  release: DeclaredRelease,
  upgrade: HelmArgs,
  record: RevisionContent,
  { crdFiles }: RenderCacheEntry,
): Promise<Omit<Render, 'release'>> {
  const { chart, renderHash, contentHash, values } = record
  const folder = resolve(renderer.cwd, upgrade.chart)
  const text = crdFiles
    ? formatAsHelmOutput(
        crdFiles.map((file) => ({
          name: `${chart.name}/${file}`,
          text: readFileSync(join(folder, file), 'utf8'),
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
    ...parseHelmOutput(text, release, isInCrds),
    ...asRendered(record.templates(), 'template'),
    ...asRendered(hooks, 'hook'),
  ]
  return { objects, chart, renderHash, contentHash, crdFiles }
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
