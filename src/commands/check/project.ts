import lt from 'semver/functions/lt.js'
import { HelmfileError } from '../../clients/helmfile/cli.ts'
import type { HelmfileOptions } from '../../clients/helmfile/options.ts'
import { loadProject, requireHelmfile } from '../../clients/helmfile/project.ts'
import { unlessForbidden } from '../../clients/kube/api-error.ts'
import { readJournal } from '../../deploy/recover.ts'
import type { Finding } from '../../plan/model/finding.ts'
import type { Rendered } from '../../plan/model/unit.ts'
import type { Upgrade } from '../../plan/modules/define.ts'
import { inspectModules, type Modules } from '../../plan/modules/load.ts'
import { readProjectDeclarations } from '../../plan/modules/project-file.ts'
import type { Stray } from '../../plan/modules/strays.ts'
import type { Declarations } from '../../plan/remedies/remedy.ts'
import { settingFindings } from '../../plan/sources/helm/helmfile/check-settings.ts'
import { openProject, settingsFor } from '../../plan/sources/helm/helmfile/render.ts'
import { renderOffline } from '../../plan/sources/helm/render/offline.ts'
import type { Bundle } from '../../plan/sources/manifests/source.ts'
import { EMPTY_LEDGER, type Ledger } from '../../state/ledger/format.ts'
import type { Session, SessionConfig, SessionRuntime } from '../../state/session.ts'
import { modulesFor, pendingUpgrades } from '../pending-work.ts'
import { pendingForPlan } from '../upgrade/start.ts'
import { syncPlanner } from '../upgrade/sync-planner.ts'
import { otherEnvironment } from '../upgrade/version-findings.ts'

/** The manifests that a project renders, and the findings about its modules and its helmfile. */
export interface ProjectCheck {
  manifests: Rendered[]
  findings: Finding[]
  /** The releases, if they were rendered offline. */
  bundles?: Bundle[]
  ofProject?: Declarations
}

/**
 * Checks the modules and renders the helmfile. With a session it adds what `up` would find; without one, helmfile can
 * reach no cluster.
 */
export async function checkProject(
  config: SessionConfig,
  modulesFolder: string | undefined,
  session: Session | undefined,
): Promise<ProjectCheck> {
  const { helmfile, env, secrets, signal } = config
  const file = requireHelmfile(helmfile.file, env)
  const ofProject = await readProjectDeclarations(helmfile, env)
  const inspected = await inspectModules(modulesFolder, signal)
  // A forbidden ledger is left to the pre-flight check, which lists every missing permission.
  const ledger = (session && (await unlessForbidden(readJournal(session))))?.ledger ?? EMPTY_LEDGER
  const { upgrades, problems, strays } = modulesFor(inspected, ledger)
  const modules = [...problems, ...mayBePending(strays, upgrades, ledger.version)].map(
    ({ file, message }): Finding => ({
      rule: 'module-loads',
      severity: 'error',
      file,
      message,
      fix: 'Fix the module.',
    }),
  )
  try {
    const { findings, ...rendered } = await (session
      ? checkLive(session, { ...inspected, strays: [] }, ledger, ofProject)
      : checkOffline(helmfile, config))
    return { ...rendered, ofProject, findings: [...modules, ...findings] }
  } catch (error) {
    signal.throwIfAborted()
    if (!(error instanceof HelmfileError)) throw error
    const finding: Finding = {
      rule: 'helmfile-renders',
      severity: 'error',
      file,
      message: secrets.maskOutput(error.message),
      fix: error.hint ?? 'Fix it.',
    }
    return { manifests: [], findings: [...modules, finding] }
  }
}

/**
 * Picks the misnamed modules that may be pending. With no deployed version, one that is older than every module counts
 * as archived.
 */
function mayBePending(strays: Stray[], [oldest]: Upgrade[], deployed: string | null): Stray[] {
  return deployed
    ? pendingUpgrades(strays, deployed)
    : strays.filter(({ version }) => !oldest || !lt(version, oldest.version))
}

export async function checkOffline(
  options: HelmfileOptions,
  { env, secrets, signal }: SessionRuntime,
): Promise<ProjectCheck> {
  const project = await loadProject(options, undefined, env, signal)
  const findings = settingFindings(project.releases, { helmMajor: project.helm.major, context: undefined })
  const renders = await renderOffline(project, secrets, signal)
  const bundles = project.releases.map((release) => ({
    name: release.name,
    namespace: release.namespace,
    objects: renders.find((it) => it.release === release)?.objects ?? [],
    appliedBy: { helm: settingsFor(project, release, true) },
  }))
  return { manifests: renders.flatMap(({ objects }) => objects), findings, bundles }
}

/** Makes the very plan that `plan` would. */
async function checkLive(
  session: Session,
  modules: Modules,
  ledger: Ledger,
  ofProject: Declarations,
): Promise<ProjectCheck> {
  const work = pendingForPlan(session.log, { sync: true }, modules, { isApply: true })(ledger)
  const project = await openProject(session, { isApply: work.isApply })
  const options = {
    dryRun: true,
    accepted: [],
    ofProject,
    skipPreview: false,
    readOnly: false,
    changedOnly: false,
  }
  // Bypass the render cache, since only a fresh render knows each object's file and line.
  const result = await syncPlanner(session, options, work, { ...ledger, proofs: [] }, project).planFirst()
  const rendered =
    result.depth === 'full'
      ? result.releases
      : await renderOffline(project, session.secrets, session.signal())
  const environment = work.command === 'up' ? project.invocation.environment : null
  return {
    manifests: rendered.flatMap(({ objects }) => objects),
    findings: [...otherEnvironment(ledger, environment), ...result.findings],
  }
}
