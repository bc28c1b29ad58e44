import lt from 'semver/functions/lt.js'
import { HelmfileError } from '../../clients/helmfile/cli.ts'
import type { HelmfileOptions } from '../../clients/helmfile/options.ts'
import { loadProject, requireHelmfile } from '../../clients/helmfile/project.ts'
import { unlessForbidden } from '../../clients/kube/api-error.ts'
import { liveCluster } from '../../plan/cluster.ts'
import type { Finding } from '../../plan/model/finding.ts'
import type { Rendered } from '../../plan/model/unit.ts'
import type { Upgrade } from '../../plan/modules/define.ts'
import { inspectModules } from '../../plan/modules/load.ts'
import { readProjectDeclarations } from '../../plan/modules/project-file.ts'
import type { Stray } from '../../plan/modules/strays.ts'
import { plan } from '../../plan/plan.ts'
import { Preflight } from '../../plan/preflight.ts'
import type { Declarations } from '../../plan/remedies/remedy.ts'
import { settingFindings } from '../../plan/sources/helm/helmfile/check-settings.ts'
import { openProject, settingsFor } from '../../plan/sources/helm/helmfile/render.ts'
import { helmfileSource } from '../../plan/sources/helm/helmfile/source.ts'
import { renderOffline } from '../../plan/sources/helm/render/offline.ts'
import type { Bundle } from '../../plan/sources/manifests/source.ts'
import { EMPTY_LEDGER, type Ledger } from '../../state/ledger/format.ts'
import { LedgerStore } from '../../state/ledger/store.ts'
import type { Session, SessionRuntime } from '../../state/session.ts'
import {
  acceptancesIn,
  clearedBy,
  keyedSteps,
  modulesFor,
  pendingUpgrades,
  remediesIn,
  stepsOf,
} from '../pending-work.ts'

/** What `check` learns from the project itself: the manifests, and what is wrong apart from them. */
export interface ProjectCheck {
  manifests: Rendered[]
  findings: Finding[]
  /** Without a session, and if the helmfile renders. */
  bundles?: Bundle[]
  ofProject?: Declarations
}

/** With a session, this adds what `up` would find in its cluster. Without one, helmfile can reach none. */
export async function checkProject(
  options: { upgrades?: string; helmfile: HelmfileOptions },
  surroundings: SessionRuntime,
  session: Session | undefined,
): Promise<ProjectCheck> {
  const file = requireHelmfile(options.helmfile.file, surroundings.env)
  const ofProject = await readProjectDeclarations(options.helmfile, surroundings.env)
  const inspected = await inspectModules(options.upgrades, surroundings.signal)
  // If it is forbidden the pre-flight says so, along with all else that is missing.
  const store = session && (await unlessForbidden(LedgerStore.read(session.kube, session.stateNamespace)))
  const ledger = store?.ledger ?? EMPTY_LEDGER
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
      ? checkLive(session, upgrades, ledger, ofProject)
      : checkOffline(options.helmfile, surroundings))
    return { ...rendered, ofProject, findings: [...modules, ...findings] }
  } catch (error) {
    surroundings.signal.throwIfAborted()
    if (!(error instanceof HelmfileError)) throw error
    const finding: Finding = {
      rule: 'helmfile-renders',
      severity: 'error',
      file,
      message: surroundings.secrets.maskOutput(error.message),
      fix: error.hint ?? 'Fix it.',
    }
    return { manifests: [], findings: [...modules, finding] }
  }
}

/** With no version to go by, what is older than every module is taken for an archive. */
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

async function checkLive(
  session: Session,
  upgrades: Upgrade[],
  ledger: Ledger,
  ofProject: Declarations,
): Promise<ProjectCheck> {
  const { version, completed } = ledger
  const pending = version ? pendingUpgrades(upgrades, version) : upgrades
  const project = await openProject(session)
  const steps = keyedSteps(pending, 'pre').filter(({ key }) => !completed.includes(key))
  const result = await plan(
    liveCluster(session),
    // Only a render knows from which file and line each object comes.
    helmfileSource(session, project, { ledger: { ...ledger, proofs: [] } }),
    {
      depth: 'whole',
      preflight: new Preflight(session, stepsOf(pending)),
      ofProject,
      declared: remediesIn(pending),
      waivers: [...acceptancesIn(pending), ...clearedBy(steps)],
    },
  )
  const rendered =
    result.depth === 'whole' ? result.units : await renderOffline(project, session.secrets, session.signal())
  return { manifests: rendered.flatMap(({ objects }) => objects), findings: result.findings }
}
