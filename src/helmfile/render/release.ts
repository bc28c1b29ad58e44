import { existsSync } from 'node:fs'
import { writeFile } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import type { ChildResult } from '../../child.ts'
import type { HelmArgs } from '../../helm/args.ts'
import { crdTemplateArgs, dryRunArgs, serverDryRun, withOnlyValues } from '../../helm/args.ts'
import type { Helm } from '../../helm/binary.ts'
import { askHelm, supports, TAKES_OWNERSHIP_SINCE } from '../../helm/binary.ts'
import type { ChartValues } from '../../helm/chart-values.ts'
import type { HelmRecord } from '../../helm/record-format.ts'
import { chartOf, crdFilesOf, measureRecord, recordSchema } from '../../helm/record-format.ts'
import { withPinnedEnv } from '../../kube/child-env.ts'
import type { KubeClient } from '../../kube/client.ts'
import { groupOf, labelOf } from '../../objects/object.ts'
import { withPrivateFolder } from '../../temporary.ts'
import { failureOf, HelmfileError } from '../cli.ts'
import type { Project } from '../project.ts'
import type { DeclaredRelease } from '../state.ts'
import { syncFlagsFor } from '../sync-command.ts'
import type { ClusterView } from './cluster-view.ts'
import { withClusterView } from './cluster-view.ts'
import type { RenderWith } from './ignored-values.ts'
import { ignoredValues } from './ignored-values.ts'
import type { Read } from './inputs.ts'
import { digestOfCall, readsStillHold } from './inputs.ts'
import type { Render } from './output.ts'
import { asOutput, isInCrds, parseOutput } from './output.ts'

/** Runs Helm's calls for one release, against the cluster as it will be by then. */
export interface Renderer extends Pick<ClusterView, 'kinds' | 'newestRevision' | 'isLater' | 'secrets'> {
  project: Project
  kube: KubeClient
  cwd: string
  /** Collects what Helm reads from the cluster. */
  reads: Read[]
}

const UNKNOWN_KIND = /no matches for kind "(\w+)" in version "([\w./-]+)"/g
const MAX_ATTEMPTS = 4

/** Renders a release with a dry run of the very upgrade that the sync will run, unless an earlier render still holds. */
export async function renderRelease(
  renderer: Renderer,
  release: DeclaredRelease,
  diff: HelmArgs,
  earlier: Render | undefined,
  { oldChart, isPatched }: { oldChart: ChartValues | undefined; isPatched: boolean },
): Promise<Render> {
  const { project, kube, cwd, kinds, newestRevision, reads } = renderer
  const args = dryRunArgs(diff, syncFlagsFor(project, release.file.syncArgs), project.helm)
  const digest = await digestOfCall({ chart: diff.chart, args, cwd }, [project.helm, kinds, newestRevision])
  if (digest && digest === earlier?.inputs?.digest && (await readsStillHold(kube, earlier.inputs.reads)))
    return { ...earlier, release }

  const subject = `Rendering release ${labelOf(release)}`
  const result = await helmInView(renderer, args, subject)
  if (result.exitCode !== 0)
    return { release, objects: [], failure: renderFailure(project.helm, subject, result) }

  const json = jsonIn(result)
  const record = parseRecord(json, subject)
  const hooks = (record.hooks ?? [])
    .filter(({ events }) => events?.some((event) => !event.startsWith('test')))
    .map(({ path, manifest }) => ({ name: path, text: manifest }))
  const crds = parseOutput(await crdsOutput(renderer, diff, record, subject), release, isInCrds)
  const objects = [...crds, ...parseOutput(`${record.manifest}\n${asOutput(hooks)}`, release)]
  const renderWith: RenderWith = (values) =>
    withPrivateFolder('values', async (scratch) => {
      const file = join(scratch, 'values.json')
      await writeFile(file, JSON.stringify(values ?? {}), { mode: 0o600 })
      const other = await helmInView(renderer, withOnlyValues(args, file), subject)
      return other.exitCode === 0 ? parseRecord(jsonIn(other), subject) : undefined
    })
  return {
    release,
    objects,
    chart: chartOf(record),
    // A patched release's chart is its render, and no longer reads any value.
    ignoredValues: oldChart && (await ignoredValues(record, oldChart, isPatched ? undefined : renderWith)),
    recordSize: measureRecord(json, record),
    inputs: digest ? { digest, reads } : undefined,
  }
}

function renderFailure(helm: Helm, subject: string, result: ChildResult): HelmfileError {
  const failure = failureOf(subject, result)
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

/** The record has only the top chart's `crds/`. Which subcharts are enabled, only Helm can tell. */
async function crdsOutput(
  renderer: Renderer,
  diff: HelmArgs,
  record: HelmRecord,
  subject: string,
): Promise<string> {
  const { project, kube, cwd } = renderer
  const folder = resolve(cwd, diff.chart)
  if (await hasOnlyOwnCrds(folder)) {
    const chart = record.chart.metadata?.name
    return asOutput(crdFilesOf(record).map(({ name, text }) => ({ name: `${chart}/${name}`, text })))
  }
  return withPrivateFolder('values', async (scratch) => {
    // With --reuse-values, the record's defaults are those of the old chart.
    const layers = [...(diff.flags.includes('--reuse-values') ? [record.chart.values] : []), record.config]
    const args = crdTemplateArgs(diff, record.chart.metadata?.version ?? '')
    for (const [index, values] of layers.entries()) {
      await writeFile(join(scratch, `${index}.json`), JSON.stringify(values ?? {}), { mode: 0o600 })
      args.push(`--values=${join(scratch, `${index}.json`)}`)
    }
    const quick = await withPinnedEnv(kube.context, project.invocation.env, (env) =>
      askHelm(project.helm.binary, args, { env, cwd, signal: kube.signal }),
    )
    if (quick.exitCode === 0) return quick.stdout
    // The chart insists on `lookup`, on a kind or on an upgrade.
    const asUpgrade = record.version === 1 ? [] : ['--is-upgrade']
    const result = await helmInView(renderer, [...args, ...serverDryRun(project.helm), ...asUpgrade])
    if (result.exitCode === 0) return result.stdout
    throw failureOf(`${subject} for its crds/`, result)
  })
}

async function hasOnlyOwnCrds(chart: string): Promise<boolean> {
  if (!existsSync(join(chart, 'Chart.yaml'))) return false
  const { default: glob } = await import('fast-glob')
  return (await glob(['charts/**/crds/**', 'charts/**/*.tgz'], { cwd: chart })).length === 0
}

/** A kind that Helm misses is added to the view, and the call repeated. Whether it will be served is judged later. */
export async function helmInView(
  { project, kube, cwd, kinds, newestRevision, isLater, secrets, reads }: Renderer,
  args: string[],
  subject?: string,
): Promise<ChildResult> {
  const onRead = (read: Read): void => void reads.push(read)
  const view = { kinds: { ...kinds }, hidesOldManifests: false, newestRevision, isLater, secrets, onRead }
  for (let attempt = 1; ; attempt++) {
    const result = await withClusterView(kube, view, project.invocation.env, async (env, proxyUrl) => {
      const ended = await askHelm(project.helm.binary, args, { env, cwd, signal: kube.signal, subject })
      return { ...ended, stderr: ended.stderr.replaceAll(proxyUrl, kube.context.cluster.server) }
    })
    const missing = new Map(
      [...result.stderr.matchAll(UNKNOWN_KIND)].map(([all, kind = '', apiVersion = '']) => [
        all,
        { kind, apiVersion },
      ]),
    )
    if (result.exitCode === 0 || missing.size === 0 || attempt === MAX_ATTEMPTS) return result
    if (result.stderr.includes('current release manifest')) view.hidesOldManifests = true
    else {
      const guessed = [...missing.values()].map(({ kind, apiVersion }) => {
        return {
          group: groupOf(apiVersion),
          apiVersion,
          kind,
          plural: `${kind.toLowerCase()}s`,
          namespaced: true,
        }
      })
      view.kinds = { added: [...view.kinds.added, ...guessed], removed: [] }
    }
  }
}
