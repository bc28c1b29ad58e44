import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { crdTemplateArgs, type HelmArgs, serverDryRunFlags } from '../../../../clients/helm/args.ts'
import { runReadOnlyHelm } from '../../../../clients/helm/binary.ts'
import { isFlagOn } from '../../../../clients/helm/flags.ts'
import { crdFilesOf, type HelmRecord } from '../../../../clients/helm/record-format.ts'
import { toHelmfileError } from '../../../../clients/helmfile/cli.ts'
import { withPinnedEnv } from '../../../../clients/kube/child-env.ts'
import { withPrivateFolder } from '../../../../util/temporary.ts'
import type { Rendered } from '../../../model/unit.ts'
import type { ChartFiles } from './chart-files.ts'
import { formatAsHelmOutput } from './output.ts'
import { type Renderer, runHelmInView } from './renderer.ts'

/**
 * Returns the text of a chart's `crds/`. A record has only the top chart's, so Helm is asked if a subchart may have
 * some.
 */
export async function renderCrds(
  renderer: Renderer,
  upgrade: HelmArgs,
  record: HelmRecord,
  files: ChartFiles | undefined,
  subject: string,
): Promise<string> {
  if (!files || files.isIncomplete || [...files.all.keys()].some((it) => /^charts\/.*\/crds\//.test(it)))
    return renderCrdsWithHelm(renderer, upgrade, record, subject)
  const chart = record.chart.metadata?.name
  return formatAsHelmOutput(crdFilesOf(record).map(({ name, text }) => ({ name: `${chart}/${name}`, text })))
}

export function renderCrdsWithHelm(
  renderer: Renderer,
  upgrade: HelmArgs,
  record: HelmRecord,
  subject: string,
): Promise<string> {
  const { project, kube, cwd } = renderer
  return withPrivateFolder('values', async (scratch) => {
    // With --reuse-values, the record's defaults are those of the old chart.
    const layers = [
      ...(isFlagOn(upgrade.flags, '--reuse-values') ? [record.chart.values] : []),
      record.config,
    ]
    const args = crdTemplateArgs(upgrade, record.chart.metadata?.version ?? '')
    for (const [index, values] of layers.entries()) {
      await writeFile(join(scratch, `${index}.json`), JSON.stringify(values ?? {}), { mode: 0o600 })
      args.push(`--values=${join(scratch, `${index}.json`)}`)
    }
    const quick = await withPinnedEnv(kube.context, project.invocation.env, (env) =>
      runReadOnlyHelm(project.helm.binary, args, { env, cwd, signal: kube.signal }),
    )
    if (quick.exitCode === 0) return quick.stdout
    // A render without the cluster has failed, so the chart needs `lookup`, a kind, or to be an upgrade.
    const isUpgrade = record.version === 1 ? [] : ['--is-upgrade']
    const result = await runHelmInView(renderer, [...args, ...serverDryRunFlags(project.helm), ...isUpgrade])
    if (result.exitCode === 0) return result.stdout
    throw toHelmfileError(`${subject} for its crds/`, result)
  })
}

/** Returns the chart's files that its CRDs come from. An aliased subchart gives undefined. */
export function crdFilesIn(
  chart: ChartFiles | undefined,
  crds: Rendered[],
  output: string,
): string[] | undefined {
  const files = [...new Set(crds.map(({ file }) => file.slice(file.indexOf('/') + 1)))]
  const isThere = (file: string): boolean => {
    const text = chart?.all.get(file)?.toString()
    return text !== undefined && output.includes(text.trim())
  }
  return files.every(isThere) ? files : undefined
}
