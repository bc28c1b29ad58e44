import { existsSync } from 'node:fs'
import { readdir } from 'node:fs/promises'
import { join, relative } from 'node:path'
import compareVersions from 'semver/functions/compare.js'
import { isApplicationOrSet } from '../../clients/argocd/application.ts'
import { findOlderHelmfile, loadProject } from '../../clients/helmfile/project.ts'
import { withKubeconfig } from '../../clients/kube/child-env.ts'
import { goneSince, takeInventory } from '../../commands/rehearse/inventory.ts'
import { observeSandbox } from '../../commands/rehearse/observe.ts'
import { syncOlderCheckout } from '../../commands/rehearse/older-checkout.ts'
import { withSideEffects } from '../../commands/rehearse/side-effects.ts'
import { verdictOn } from '../../commands/rehearse/verdict.ts'
import { type Sandbox, withSandbox } from '../../commands/sandbox/sandbox.ts'
import { ReportBuilder } from '../../deploy/report/builder.ts'
import { emptyOutline, type RunResult } from '../../deploy/report/report.ts'
import { describeObject, groupOf } from '../../objects/object.ts'
import { BlockedError } from '../../plan/model/finding.ts'
import { DEFAULT_FOLDER } from '../../plan/modules/load.ts'
import { versionOfFile } from '../../plan/modules/versions.ts'
import { settingsFor } from '../../plan/sources/helm/helmfile/render.ts'
import { REHEARSAL_WAIT_MS, type Rehearsal, type Session } from '../../state/session.ts'
import { causeChain } from '../../util/errors.ts'
import { listOf } from '../../util/text.ts'
import { connect } from '../connect.ts'
import { refuseConnectionVariables, refuseReleaseVariables } from '../helm-variables.ts'
import type { Host } from '../host.ts'
import { rehearsalLines } from '../output/rehearsal.ts'
import { runMarkdown } from '../output/run/markdown.ts'
import { runText } from '../output/run.ts'
import { type Paint, plain } from '../output/text.ts'
import { replaceProcessEnv } from '../pin-process.ts'
import { helmfileOptionsOf, sessionRuntime } from '../session-flags.ts'
import { runOptionsOf } from '../start-run.ts'
import { upOrSync } from './plan.ts'
import type { UpFlags } from './up.ts'

interface RehearseFlags extends UpFlags {
  against?: string
  keep?: boolean
  allowCommands?: boolean
  kubeVersion?: string
}

const EXIT_CODES = { passed: 0, failed: 2, inconclusive: 1 }
// Each would lead a child process back to a live cluster.
const LEADS_OUTSIDE = /^(KUBERNETES_SERVICE_|SHIPSTEP_(KUBECONFIG|CONTEXT|ARGOCD_CONTEXT)$)/

export async function run(host: Host, flags: RehearseFlags): Promise<number> {
  const { against, allowCommands = false } = flags
  refuseConnectionVariables(host.env)
  refuseReleaseVariables(host.env)
  if (against) findOlderHelmfile(helmfileOptionsOf(flags), host.env, against)
  if (!allowCommands) await warnOfHooks(host, flags)
  const source = against ? undefined : await connect(host, flags)
  const options = { source, minor: flags.kubeVersion, contextName: flags.context, withControllers: true }
  return withSandbox(sessionRuntime(host), options, async (sandbox) => {
    const liveKubectl = flags.keep ? undefined : source?.kubectl
    const rehearsal: Rehearsal = {
      allowsCommands: allowCommands,
      hasControllers: sandbox.hasControllers,
      liveKubectl,
      withheld: [],
      uncompared: [],
      lackingApplication: [],
    }
    const env = withKubeconfig(
      Object.fromEntries(Object.entries(host.env).filter(([name]) => !LEADS_OUTSIDE.test(name))),
      sandbox.kubeconfig,
    )
    // Before any module is loaded, as one may read the kubeconfig at once.
    replaceProcessEnv(env)
    const inside = { ...host, env, signal: sandbox.signal, rehearsal }
    const result = await rehearse(inside, flagsInside(flags, host, sandbox, source), sandbox)
    sandbox.signal.throwIfAborted()

    const failure = 'error' in result ? host.terminal.describe(result.error) : null
    const seen = await observeSandbox(sandbox)
    const gaps = [...seen.gaps, ...absentArgoCd(flags, rehearsal), ...result.report.healthGaps]
    const failures = 'error' in result ? causeChain(result.error) : []
    const verdict = verdictOn({
      ...seen,
      gaps,
      failures,
      withheld: rehearsal.withheld,
      uncompared: rehearsal.uncompared,
      applications: result.report.changes
        .filter((it) => isApplicationOrSet({ ...it, group: groupOf(it.apiVersion) }))
        .map(describeObject),
    })
    const report = {
      ...verdict,
      kept: flags.keep ? { kubeconfig: sandbox.kubeconfig, pid: sandbox.keep() } : null,
    }
    const { terminal } = host
    const ending = (paint: Paint): string[] => rehearsalLines(report, failure?.message, paint)
    if (terminal.format === 'markdown')
      terminal.print(runMarkdown(result.report, flags.diff ?? false, ending(plain), 'rehearse'))
    else
      terminal.result({ ...result.report, ...report, error: failure }, (paint) =>
        runText(result.report, flags.diff ?? false, paint, ending(paint)),
      )
    return EXIT_CODES[verdict.outcome]
  })
}

/** The copy may take minutes. Whatever is wrong with the helmfile, the run in the copy says so. */
async function warnOfHooks({ terminal, env, signal }: Host, flags: RehearseFlags): Promise<void> {
  if (flags.sync === false || flags.phase) return
  const [loading] = await Promise.allSettled([loadProject(helmfileOptionsOf(flags), undefined, env, signal)])
  if (loading.status === 'rejected') return
  const project = loading.value
  const hooks = project.releases.flatMap((release) => settingsFor(project, release, false).helmfileHooks)
  if (hooks.length === 0) return
  const names = [...new Set(hooks.map(({ event, command }) => `${command} (${event})`))]
  terminal.warn(
    `This rehearsal will stop before the sync, since helmfile would run these hooks: ${listOf(names, 3)}. Pass --allow-commands if they are harmless.`,
  )
}

/** Argo CD is looked for in the copy too, whose Applications still know it by its live address. */
function flagsInside(
  flags: RehearseFlags,
  { env }: Host,
  sandbox: Sandbox,
  source: Session | undefined,
): RehearseFlags {
  return {
    ...flags,
    kubeconfig: sandbox.kubeconfig,
    context: flags.context || env.HELMFILE_KUBE_CONTEXT ? sandbox.kube.context.name : undefined,
    argocdContext: undefined,
    argocdDestination: source?.argocd.destinations ?? flags.argocdDestination,
    syncArg: [...(flags.syncArg ?? []), `--timeout=${REHEARSAL_WAIT_MS / 1000}s`],
  }
}

/** A refusal before the first write is the upgrade's failure too, and not the rehearsal's. */
async function rehearse(host: Host, flags: RehearseFlags, { kube }: Sandbox): Promise<RunResult> {
  const { against } = flags
  const options = { ...runOptionsOf(host, flags), command: 'rehearse' }
  try {
    if (against) await syncOlderCheckout(await connect(host, flags), against)
    const before = await takeInventory(kube)
    const result = await upOrSync(
      host,
      { ...flags, from: flags.from ?? (against && (await versionOfCheckout(against, flags))) },
      'rehearse',
    )
    if (!result.report.runId) return result
    const after = await takeInventory(kube)
    for (const kind of new Set([...before.unread, ...after.unread]))
      host.rehearsal?.uncompared.push(kind.slice(kind.indexOf('/') + 1))
    return withSideEffects(result, goneSince(before, after), options.accepted, await kube.discover())
  } catch (error) {
    if (!(error instanceof BlockedError) && !host.rehearsal?.withheld.length) throw error
    const report = new ReportBuilder(host.terminal.secrets)
    report.addFindings(error instanceof BlockedError ? error.findings : [])
    return { ...report.result(emptyOutline('up'), 'blocked', null, options), error }
  }
}

/** That of its newest module. If it has none, all of today's are pending. */
async function versionOfCheckout(
  folder: string,
  { upgrades = DEFAULT_FOLDER }: RehearseFlags,
): Promise<string | undefined> {
  if (!existsSync(upgrades)) return undefined
  const older = join(folder, relative('.', upgrades))
  const versions = (existsSync(older) ? await readdir(older) : []).flatMap(
    (name) => versionOfFile(name) ?? [],
  )
  return versions.sort(compareVersions).at(-1) ?? '0.0.0'
}

function absentArgoCd(
  { argocdContext }: RehearseFlags,
  { lackingApplication: skipped }: Rehearsal,
): string[] {
  return argocdContext && skipped.length > 0
    ? [`Argo CD's own cluster is not copied, so ${listOf(skipped)} found no Application`]
    : []
}
