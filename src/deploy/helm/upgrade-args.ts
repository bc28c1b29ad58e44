import { exactVersion, type HelmArgs, parseHelmArgs, withSyncFlags } from '../../clients/helm/args.ts'
import { SERVER_DRY_RUN_SINCE, supports } from '../../clients/helm/binary.ts'
import { flagValue, type HelmFlag } from '../../clients/helm/flags.ts'
import type { Project } from '../../clients/helmfile/project.ts'
import { unsharedSyncFlags } from '../../clients/helmfile/sync-command.ts'
import type { Plan } from '../../plan/plan.ts'
import type { Release } from '../../plan/sources/helm/release.ts'
import { type Deploy, releaseOf } from '../../state/ledger/deploy.ts'

// Helm's default for --history-max.
const HISTORY_MAX = 10

/** helmfile's call of `helm upgrade`, with what shipstep adds for this release. */
export function upgradeArgs(
  args: string[],
  release: Release,
  project: Project,
  plan: Plan,
  deploy: Deploy | undefined,
): string[] {
  const parsed = parseHelmArgs(args)
  const added = [
    ...unsharedSyncFlags(project, release.declaration, plan.namespaces !== undefined),
    ...redundantWorkFlags(project, release),
    ...plannedVersion(release, parsed),
  ]
  return [...withSyncFlags(args, added), ...historyMaxFlag(deploy, release, parsed)]
}

/** The flags that keep Helm from repeating what shipstep or the API server has done for a release. */
function redundantWorkFlags({ options, helm }: Project, release: Release): HelmFlag[] {
  // Without --skip-crds, Helm 4 would apply `crds/` over the live CRDs.
  const skipsCrds = options.skipCrds || !release.renderFailure
  // Helm's own validation fetches and parses OpenAPI, for a quarter of its time, only to learn that the server validates.
  // A `List` is the one thing that it then checks itself.
  const isValidated =
    supports(helm, SERVER_DRY_RUN_SINCE) &&
    !release.renderFailure &&
    !release.objects.some((it) => it.isListItem)
  return [
    ...(skipsCrds ? [{ name: '--skip-crds' }] : []),
    ...(isValidated ? [{ name: '--disable-openapi-validation' }] : []),
  ]
}

/** Pins the chart to the planned version, since a range may by now find a newer chart than the one that was judged. */
function plannedVersion(release: Release, { chart, flags }: HelmArgs): HelmFlag[] {
  const chartVersion = release.chart?.version
  return chartVersion && !chart.includes('://') && !exactVersion(flags)
    ? [{ name: '--version', value: chartVersion }]
    : []
}

/** Raises --history-max if Helm would otherwise prune the revision that a rollback needs, since each retry adds one. */
function historyMaxFlag(deploy: Deploy | undefined, release: Release, { flags }: HelmArgs): string[] {
  const before = releaseOf(deploy, release)?.before
  const limit = Number(flagValue(flags, '--history-max') ?? HISTORY_MAX)
  const since = release.history?.revisions.filter(({ number }) => before && number >= before.number) ?? []
  const needed = since.length + (release.settings.isAtomic ? 2 : 1)
  return limit > 0 && needed > limit ? [`--history-max=${needed}`] : []
}
