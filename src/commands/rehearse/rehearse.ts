import { existsSync } from 'node:fs'
import { readdir } from 'node:fs/promises'
import { join, relative } from 'node:path'
import compareVersions from 'semver/functions/compare.js'
import { isApplicationOrSet } from '../../clients/argocd/application.ts'
import { findOlderHelmfile, loadProject } from '../../clients/helmfile/project.ts'
import { withKubeconfig } from '../../clients/kube/child-env.ts'
import { emptyOutline, type RunResult } from '../../deploy/report/report.ts'
import { reportOf } from '../../deploy/report/run-report.ts'
import { describeObject, groupOf } from '../../objects/object.ts'
import { BlockedError } from '../../plan/model/finding.ts'
import { DEFAULT_FOLDER } from '../../plan/modules/load.ts'
import { versionOfFile } from '../../plan/modules/versions.ts'
import { settingsFor } from '../../plan/sources/helm/helmfile/render.ts'
import { REHEARSAL_WAIT_MS, type Rehearsal, type Session, type SessionConfig } from '../../state/session.ts'
import { causeChain } from '../../util/errors.ts'
import { listOf } from '../../util/text.ts'
import { connect, withSandboxTarget } from '../connect.ts'
import { refuseConnectionVariables, refuseReleaseVariables } from '../helm-variables.ts'
import { replaceProcessEnv } from '../pin-process.ts'
import { type Sandbox, withSandbox } from '../sandbox/sandbox.ts'
import { type UpgradeOptions, upOrSync } from '../upgrade/start.ts'
import { deletedBetween, readInventory } from './inventory.ts'
import { observeSandbox } from './observe.ts'
import { syncOlderCheckout } from './older-checkout.ts'
import { withSideEffects } from './side-effects.ts'
import { judgeRehearsal, type RehearsalVerdict } from './verdict.ts'

export interface RehearseOptions extends UpgradeOptions {
  /** An older checkout, whose helmfile gives the starting state in place of a live cluster. */
  against: string | undefined
  keep: boolean
  allowCommands: boolean
  kubeVersion: string | undefined
}

export interface RehearsalReport extends RehearsalVerdict {
  /** How to reach the copy and how to end it, with --keep. */
  kept: { kubeconfig: string; pid: number | undefined } | null
}

/** The variables that would lead a child process back to a live cluster. */
const LIVE_CLUSTER_VARIABLES = /^(KUBERNETES_SERVICE_|SHIPSTEP_(KUBECONFIG|CONTEXT|ARGOCD_CONTEXT)$)/

/** `rehearse`: runs the real upgrade in a sandbox, and judges what its result is worth. */
export async function rehearse(
  config: SessionConfig,
  options: RehearseOptions,
): Promise<{ result: RunResult; rehearsal: RehearsalReport }> {
  const { against, allowCommands, keep } = options
  refuseConnectionVariables(config.env)
  refuseReleaseVariables(config.env)
  if (against) findOlderHelmfile(config.helmfile, config.env, against)
  if (!allowCommands && options.usesHelmfile && !options.range.phase) await warnOfHooks(config)

  const source = against ? undefined : await connect(config)
  const sandboxOptions = {
    source,
    minor: options.kubeVersion,
    contextName: config.context,
    withControllers: true,
  }
  return withSandbox(config, sandboxOptions, async (sandbox) => {
    const rehearsal: Rehearsal = {
      allowsCommands: allowCommands,
      hasControllers: sandbox.hasControllers,
      liveKubectl: keep ? undefined : source?.kubectl,
      withheld: [],
      uncompared: [],
      lackingApplication: [],
    }
    const inside = { ...configInSandbox(config, sandbox, source), rehearsal }
    // Replace the environment before any module is loaded, since one may read the kubeconfig at once.
    replaceProcessEnv(inside.env)
    const result = await runInSandbox(inside, options, sandbox)
    sandbox.signal.throwIfAborted()

    const verdict = await readVerdict(sandbox, result, rehearsal, config.argocd.context)
    return {
      result,
      rehearsal: { ...verdict, kept: keep ? { kubeconfig: sandbox.kubeconfig, pid: sandbox.keep() } : null },
    }
  })
}

/** Warns of helmfile's hooks before the copy, which may take minutes. An error in the helmfile is left for the run to report. */
async function warnOfHooks({ log, helmfile, env, signal }: SessionConfig): Promise<void> {
  const project = await loadProject(helmfile, undefined, env, signal).catch(() => undefined)
  const hooks =
    project?.releases.flatMap((release) => settingsFor(project, release, false).helmfileHooks) ?? []
  if (hooks.length === 0) return
  const names = [...new Set(hooks.map(({ event, command }) => `${command} (${event})`))]
  log.warn(
    `This rehearsal will stop before the sync, since helmfile would run these hooks: ${listOf(names, 3)}. Pass --allow-commands if they are harmless.`,
  )
}

function configInSandbox(live: SessionConfig, sandbox: Sandbox, source: Session | undefined): SessionConfig {
  const namesContext = live.context || live.env.HELMFILE_KUBE_CONTEXT
  const config = withSandboxTarget(
    live,
    sandbox.kubeconfig,
    namesContext ? sandbox.kube.context.name : undefined,
  )
  const { helmfile, argocd } = config
  const variables = Object.entries(live.env).filter(([name]) => !LIVE_CLUSTER_VARIABLES.test(name))
  return {
    ...config,
    env: withKubeconfig(Object.fromEntries(variables), sandbox.kubeconfig),
    signal: sandbox.signal,
    helmfile: { ...helmfile, syncArgs: [...helmfile.syncArgs, `--timeout=${REHEARSAL_WAIT_MS / 1000}s`] },
    // The copied Applications still know the cluster by its live address.
    argocd: { ...argocd, destinations: source?.argocd.destinations ?? argocd.destinations },
  }
}

/** Runs the upgrade, and adds the deletions that it did not report. A refused upgrade is a result too, and is not thrown. */
async function runInSandbox(
  config: SessionConfig & { rehearsal: Rehearsal },
  options: RehearseOptions,
  { kube }: Sandbox,
): Promise<RunResult> {
  const { against, range } = options
  const { rehearsal } = config
  try {
    if (against) await syncOlderCheckout(await connect(config), against)
    const from = range.from ?? (against && (await readCheckoutVersion(against, options.modulesFolder)))
    const before = await readInventory(kube)
    const result = await upOrSync(config, { ...options, range: { ...range, from } }, 'rehearse')
    if (!result.report.runId) return result

    const after = await readInventory(kube)
    for (const kind of new Set([...before.unread, ...after.unread]))
      rehearsal.uncompared.push(kind.slice(kind.indexOf('/') + 1))
    return withSideEffects(result, deletedBetween(before, after), options.accepted, await kube.discover())
  } catch (error) {
    if (!(error instanceof BlockedError) && rehearsal.withheld.length === 0) throw error
    const findings = error instanceof BlockedError ? error.findings : []
    return {
      ...reportOf([{ type: 'found', findings }], emptyOutline('up', 'blocked'), {
        ...options,
        secrets: config.secrets,
      }),
      error,
    }
  }
}

/** Returns the version of an older checkout's newest module. If it has none, all of today's modules are pending. */
async function readCheckoutVersion(
  folder: string,
  modulesFolder = DEFAULT_FOLDER,
): Promise<string | undefined> {
  if (!existsSync(modulesFolder)) return undefined
  const older = join(folder, relative('.', modulesFolder))
  const versions = (existsSync(older) ? await readdir(older) : []).flatMap(
    (name) => versionOfFile(name) ?? [],
  )
  return versions.sort(compareVersions).at(-1) ?? '0.0.0'
}

async function readVerdict(
  sandbox: Sandbox,
  result: RunResult,
  { withheld, uncompared, lackingApplication }: Rehearsal,
  argoCdContext: string | undefined,
): Promise<RehearsalVerdict> {
  const { changes, healthGaps } = result.report
  const observed = await observeSandbox(sandbox)
  const absentArgoCd =
    argoCdContext && lackingApplication.length > 0
      ? [`Argo CD's own cluster is not copied, so ${listOf(lackingApplication)} found no Application`]
      : []
  return judgeRehearsal({
    ...observed,
    gaps: [...observed.gaps, ...absentArgoCd, ...healthGaps],
    failures: 'error' in result ? causeChain(result.error) : [],
    withheld,
    uncompared,
    applications: changes
      .filter((it) => isApplicationOrSet({ ...it, group: groupOf(it.apiVersion) }))
      .map(describeObject),
  })
}
