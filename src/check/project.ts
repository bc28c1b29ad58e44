import { HelmfileError } from '../helmfile/cli.ts'
import { type HelmfileOptions, loadProject, requireHelmfile } from '../helmfile/project.ts'
import { type Rendered, render } from '../helmfile/render.ts'
import { syncCommands } from '../helmfile/sync.ts'
import { unlessForbidden } from '../kube/api-error.ts'
import type { Upgrade } from '../modules/define.ts'
import { inspectModules } from '../modules/load.ts'
import type { ObjectId } from '../objects/object.ts'
import { atRiskBlocker } from '../repair/outcomes.ts'
import type { RepairResult } from '../repair/repair.ts'
import { distinct } from '../rules/finding.ts'
import { settingBlockers } from '../rules/project/helm-settings.ts'
import { pendingUpgrades, stepsOf } from '../run/agenda.ts'
import type { Session, Surroundings } from '../session/session.ts'
import { LedgerStore } from '../state/ledger.ts'
import { preflight } from '../sync/preflight.ts'
import { openProject } from '../sync/survey.ts'
import { prepareSync } from '../sync/sync.ts'

/** What `check` learns from the project itself: the manifests, and what is wrong apart from them. */
export interface Audit {
  manifests: Rendered[]
  findings: { rule: string; message: string; fix: string; object?: ObjectId; file?: string }[]
}

/** With a session, this adds what `up` would find in its cluster. Without one, helmfile can reach none. */
export async function auditProject(
  options: { upgrades?: string; helmfile: HelmfileOptions },
  surroundings: Surroundings,
  session: Session | undefined,
): Promise<Audit> {
  const file = requireHelmfile(options.helmfile.file)
  const { upgrades, problems } = await inspectModules(options.upgrades)
  const modules = problems.map((problem) => ({ rule: 'module-loads', ...problem, fix: 'Mend the module.' }))
  try {
    const { manifests, findings } = await (session
      ? auditLive(session, upgrades)
      : auditOffline(options.helmfile, surroundings))
    return { manifests, findings: [...modules, ...findings] }
  } catch (error) {
    surroundings.signal.throwIfAborted()
    if (!(error instanceof HelmfileError)) throw error
    const finding = { rule: 'helmfile-renders', file, message: error.message, fix: error.hint ?? 'Mend it.' }
    return { manifests: [], findings: [...modules, finding] }
  }
}

async function auditOffline(options: HelmfileOptions, { env, signal }: Surroundings): Promise<Audit> {
  const project = await loadProject(options, undefined, env, signal)
  const findings = settingBlockers(project.releases, { helmMajor: project.helm.major, context: undefined })
  // Throws if there can be no such command.
  syncCommands(project, false)
  return { manifests: await render(project, undefined, signal), findings }
}

async function auditLive(session: Session, upgrades: Upgrade[]): Promise<Audit> {
  // If it is forbidden the pre-flight says so, along with all else that is missing.
  const store = await unlessForbidden(LedgerStore.read(session.kube, session.stateNamespace))
  const version = store?.ledger.version
  const steps = stepsOf(version ? pendingUpgrades(upgrades, version) : upgrades)
  const project = await openProject(session)
  const { blockers, survey } = await preflight(session, steps, project)
  if (!survey) return { manifests: await render(project, undefined, session.signal()), findings: blockers }

  const repairs: RepairResult[] = []
  const { plan, blockers: refusals } = await prepareSync(session, survey, {
    skipPreview: false,
    onRepairs: ({ objects }) => repairs.push(...objects),
  })
  const findings = [
    ...distinct([...blockers, ...refusals]),
    ...repairs.filter(({ atRisk }) => atRisk.length > 0).map(atRiskBlocker),
    ...plan.notPreviewed.map(({ reason, ...object }) => ({
      rule: 'not-previewed',
      object,
      message: `The API server cannot judge it yet: ${reason}`,
      fix: 'Nothing, if that is expected.',
    })),
  ]
  return { manifests: survey.objects, findings }
}
