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
import { chartContent } from './chart-files.ts'
import { crdFilesIn, crdsFromHelm, crdsOutput } from './crds.ts'
import { ignoredValues, type RenderWith } from './ignored-values.ts'
import { contentOfCall, hasHiddenInputs, lookUpAgain, sealOf } from './inputs.ts'
import { asOutput, asRendered, hookEventsOf, isInCrds, parseOutput, type Render } from './output.ts'
import { helmInView, type Renderer } from './renderer.ts'

/** What may spare a release its render, and what that is compared with. */
export interface Precedent {
  /** Of an earlier plan of this run. */
  earlier: Render | undefined
  proof: RenderCacheEntry | undefined
  history: ReleaseHistory | undefined
  /** The cluster's version, and its kinds as Helm will see them. */
  cluster: string[]
  /** Whether a later plan could make use of the render's inputs. */
  keepsInputs: boolean
  /** It is rendered again only to see what differs. */
  isSecond: boolean
  isPatched: boolean
}

/** Renders a release with a dry run of the very upgrade that the sync will run, unless the result is known. */
export async function renderRelease(
  renderer: Renderer,
  release: DeclaredRelease,
  diff: HelmArgs,
  precedent: Precedent,
): Promise<Render> {
  const { project, kube, secrets, cwd, reads } = renderer
  const { earlier, proof, history, isPatched } = precedent
  const { syncArgs, templateArgs } = release.file
  const syncFlags = [...release.signatureFlags, ...syncFlagsFor(project, syncArgs)]
  const upgrade = asUpgrade(diff, syncFlags, parseHelmfileArgs(templateArgs).flags)
  const isKnowable = (precedent.keepsInputs || proof?.seal) && !hasHiddenInputs(upgrade.flags)
  const chart = isKnowable ? await chartContent(project, upgrade, cwd, kube.signal) : undefined
  const surroundings = [project.helm.printedVersion, namespacedName(release), precedent.cluster]
  const call = chart && (await contentOfCall(upgrade.flags, cwd, chart, surroundings))
  const over = history && `${history.latest.record.uid}@${history.latest.record.resourceVersion}`

  if (call && call.digest === earlier?.inputs?.digest && over === earlier.over) {
    const again = await lookUpAgain(kube, secrets, earlier.inputs.reads.keys())
    if (isDeepStrictEqual(again, earlier.inputs.reads)) return { ...earlier, release }
  }
  if (call && proof && history?.latest.status === 'deployed') {
    const inputs = { ...call, reads: await lookUpAgain(kube, secrets, proof.reads) }
    const record = await history.latest.content()
    if (sealOf(inputs, record.hmacKey) === proof.seal)
      return {
        ...(await fromRecord(renderer, release, upgrade, record, proof)),
        release,
        inputs,
        lookups: proof.reads,
        over,
      }
  }

  const oldChart = precedent.isSecond ? undefined : (await history?.current.content())?.chartValues
  const subject = `Rendering release ${namespacedName(release)}`
  const result = await helmInView(renderer, dryRunArgs(upgrade, project.helm), subject)
  if (result.exitCode !== 0)
    return { release, objects: [], failure: renderFailure(project.helm, subject, result) }

  const json = jsonIn(result)
  const record = parseRecord(json, subject)
  const hooks = deployHooksOf(record).map(({ path, manifest }) => ({ name: path, text: manifest }))
  const crdsText = await crdsOutput(renderer, upgrade, record, subject)
  const crds = parseOutput(crdsText, release, isInCrds)
  const objects = [...crds, ...parseOutput(`${record.manifest}\n${asOutput(hooks)}`, release)]
  const renderWith: RenderWith = (values) =>
    withPrivateFolder('values', async (scratch) => {
      const file = join(scratch, 'values.json')
      await writeFile(file, JSON.stringify(values ?? {}), { mode: 0o600 })
      const args = dryRunArgs(withOnlyValues(upgrade, file), project.helm)
      const other = await helmInView(renderer, args, subject)
      return other.exitCode === 0 ? parseRecord(jsonIn(other), subject) : undefined
    })
  const digests = hashRecord(record)
  const first = history?.latest.number === 1 && !precedent.isSecond ? history.latest : undefined
  const mayBeAsFirst =
    first &&
    call?.onRevision !== false &&
    hasOnlyOtherOutput(record, digests.renderHash, await first.content())
  return {
    release,
    objects,
    chart: chartOf(record),
    // A patched release's chart is its render, and no longer reads any value.
    ignoredValues: oldChart && (await ignoredValues(record, oldChart, isPatched ? undefined : renderWith)),
    recordSize: measureRecord(json, record),
    inputs: call && { ...call, reads },
    lookups: [...reads.keys()],
    ...digests,
    ...(mayBeAsFirst && { outputDigest: await outputDigestAsFirst(renderer, upgrade, subject) }),
    crdFiles: crdFilesIn(resolve(cwd, diff.chart), crds, crdsText),
    over,
  }
}

function hasOnlyOtherOutput(record: HelmRecord, outputDigest: string, deployed: RevisionContent): boolean {
  return (
    outputDigest !== deployed.renderHash &&
    isDeepStrictEqual([chartOf(record), record.config ?? {}], [deployed.chart, deployed.values ?? {}])
  )
}

/** helm-diff renders every release as revision 1. So to `helmfile apply`, the number alone does not change one that is. */
async function outputDigestAsFirst(
  renderer: Renderer,
  upgrade: HelmArgs,
  subject: string,
): Promise<string | undefined> {
  const args = dryRunArgs(upgrade, renderer.project.helm)
  const result = await helmInView({ ...renderer, revisionShift: -1 }, args, subject)
  return result.exitCode === 0 ? hashRecord(parseRecord(jsonIn(result), subject)).renderHash : undefined
}

/** The render that a proof stands for. A record lacks the `crds/` of subcharts. */
async function fromRecord(
  renderer: Renderer,
  release: DeclaredRelease,
  upgrade: HelmArgs,
  record: RevisionContent,
  { crdFiles }: RenderCacheEntry,
): Promise<Omit<Render, 'release'>> {
  const { chart, renderHash: outputDigest, contentHash: substance, values } = record
  const folder = resolve(renderer.cwd, upgrade.chart)
  const text = crdFiles
    ? asOutput(
        crdFiles.map((file) => ({
          name: `${chart.name}/${file}`,
          text: readFileSync(join(folder, file), 'utf8'),
        })),
      )
    : await crdsFromHelm(
        renderer,
        upgrade,
        { manifest: '', config: values, chart: { metadata: chart } },
        `Rendering release ${namespacedName(release)}`,
      )
  const hooks = record.hooks().filter((hook) => hookEventsOf(hook).some((event) => !event.startsWith('test')))
  const objects = [
    ...parseOutput(text, release, isInCrds),
    ...asRendered(record.templates(), 'template'),
    ...asRendered(hooks, 'hook'),
  ]
  return { objects, chart, outputDigest, substance, crdFiles }
}

function renderFailure(helm: Helm, subject: string, result: ChildResult): HelmfileError {
  const failure = toHelmfileError(subject, result)
  if (supports(helm, TAKES_OWNERSHIP_SINCE) || !result.stderr.includes('cannot be imported')) return failure
  return new HelmfileError(
    failure.message,
    `Helm ${helm.version} cannot render a release that adopts an object. Use Helm ${TAKES_OWNERSHIP_SINCE} or later, or give the object that label and those annotations yourself.`,
  )
}

/** Helm may first say which chart it has pulled. */
function jsonIn({ stdout }: ChildResult): string {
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
