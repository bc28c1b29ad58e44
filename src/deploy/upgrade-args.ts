import { exactVersion, type HelmArgs, parseHelmArgs, withSyncFlags } from '../clients/helm/args.ts'
import { type Flag, flagValue } from '../clients/helm/flags.ts'
import type { Project } from '../clients/helmfile/project.ts'
import { unsharedSyncFlags } from '../clients/helmfile/sync-command.ts'
import { namespacedName } from '../objects/object.ts'
import type { Change } from '../plan/diff/change.ts'
import type { Plan } from '../plan/plan.ts'
import type { Release } from '../plan/sources/helm/release.ts'
import type { Ledger } from '../state/ledger/format.ts'

// Helm's default.
const HISTORY_MAX = 10

/** helmfile's call of `helm upgrade`, with what shipstep adds for this release. */
export function upgradeArgs(
  args: string[],
  release: Release,
  project: Project,
  plan: Plan,
  ledger: Ledger,
): string[] {
  const parsed = parseHelmArgs(args)
  const added = [
    ...unsharedSyncFlags(project, release.declaration, plan.namespaces !== undefined),
    ...workAlreadyDone(project, plan, release),
    ...plannedVersion(release, parsed),
  ]
  return [...withSyncFlags(args, added), ...roomForWayBack(ledger, release, parsed)]
}

/** The flags that keep Helm from repeating what shipstep or the API server has done for a release. */
function workAlreadyDone({ options }: Project, { changes }: Plan, release: Release): Flag[] {
  // Helm 4 would apply `crds/` over what is there.
  const skipsCrds = options.skipCrds || !release.renderFailure
  const isJudged = ({ desired, isUnjudged, isPreviewSkipped }: Change): boolean =>
    desired?.unit !== release || (!isUnjudged && !isPreviewSkipped)
  // Helm's validation costs a quarter of its time, and a server-side apply refuses all that it would.
  const isValidated = release.settings.serverSide && !release.renderFailure && changes.every(isJudged)
  return [
    ...(skipsCrds ? [{ name: '--skip-crds' }] : []),
    ...(isValidated ? [{ name: '--disable-openapi-validation' }] : []),
  ]
}

/** A range may by now find a newer chart in its repository than the one that was judged, and whose `crds/` were applied. */
function plannedVersion(release: Release, { chart, flags }: HelmArgs): Flag[] {
  const chartVersion = release.chart?.version
  return chartVersion && !chart.includes('://') && !exactVersion(flags)
    ? [{ name: '--version', value: chartVersion }]
    : []
}

/** Each retry makes a revision, and Helm would prune the one that a rollback needs. */
function roomForWayBack({ rollback }: Ledger, release: Release, { flags }: HelmArgs): string[] {
  const before = rollback?.releases.find((it) => namespacedName(it) === namespacedName(release))?.before
  const limit = Number(flagValue(flags, '--history-max') ?? HISTORY_MAX)
  const since = release.history?.revisions.filter(({ number }) => before && number >= before.number) ?? []
  const needed = since.length + (release.settings.isAtomic ? 2 : 1)
  return limit > 0 && needed > limit ? [`--history-max=${needed}`] : []
}
