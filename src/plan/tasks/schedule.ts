import type { Helm } from '../../clients/helm/binary.ts'
import type { Revision } from '../../clients/helm/records.ts'
import { syncConcurrencyOf } from '../../clients/helmfile/options.ts'
import type { Project } from '../../clients/helmfile/project.ts'
import { syncCommand } from '../../clients/helmfile/sync-command.ts'
import { describeObject, namespacedName } from '../../objects/object.ts'
import { syncKey } from '../../state/ledger/task-key.ts'
import { shellCommand } from '../../util/text.ts'
import type { ChangeSet } from '../diff/change-set.ts'
import type { Change } from '../model/change.ts'
import type { Unit } from '../model/unit.ts'
import type { DueRemedy } from '../remedies/catalogue.ts'
import { isSkipped, type Release, releasesIn } from '../sources/helm/release.ts'
import { podReplacement, stuckStatefulSets } from '../sources/helm/rollback/stuck-pods.ts'
import type { Deployer } from '../sources/source.ts'
import { dependenciesIn, isUnenforced } from './order.ts'
import { chainTasks, type DeployTask, type TaskOf } from './task.ts'

const UNRECORDED = { after: [], isRecorded: false }

export function tasksFor(
  deployer: Deployer,
  changeSet: ChangeSet,
  due: DueRemedy[],
  recordedAs: { version: string | null } | undefined,
): DeployTask[] {
  const remedies = due.map((remedy) => remedyTask(changeSet, remedy))
  if (deployer.kind === 'helmfile') return syncTasks(deployer.project, changeSet, remedies, recordedAs)
  if (deployer.kind === 'rollback') return rollbackTasks(deployer, changeSet, remedies)
  const { helm } = deployer
  return chainTasks(
    releasesIn(changeSet).flatMap((release): DeployTask[] => {
      const args = [...helmArgsFor(release, undefined, helm), ...(release.settings.waits ? ['--wait'] : [])]
      return [
        { kind: 'save-record', key: 'save-record', ...UNRECORDED, release },
        ...remedies,
        { kind: 'revision', key: 'uninstall', ...UNRECORDED, release, helm, args, sets: [] },
      ]
    }),
  )
}

/** Returns the helmfile and Helm commands that the tasks run, for display. */
export function commandLinesOf(tasks: DeployTask[]): string[] {
  return tasks.flatMap((task) => {
    if (task.kind === 'helmfile') return task.command?.display ?? []
    return task.kind === 'revision' ? shellCommand(['helm', ...task.args]) : []
  })
}

/** Returns the changes that shipstep makes itself in these tasks: the stuck Pods that a rollback replaces. */
export function ownChangesOf(tasks: DeployTask[]): Change[] {
  const sets = tasks.flatMap((task) => ('sets' in task ? task.sets : []))
  return sets.flatMap((set) => set.stuck.map((pod) => podReplacement(set, pod)))
}

/** A remedy runs as late as it can: just before the first release that needs it. */
function remedyTask(changeSet: ChangeSet, due: DueRemedy): TaskOf<'remedy'> {
  const waiting = due.remedy.runsBefore(due.subject)
  const release = waiting.includes(undefined)
    ? undefined
    : releasesIn(changeSet).find((it) => waiting.includes(it))
  return { kind: 'remedy', key: due.key, after: [], isRecorded: true, remedy: due, release }
}

function syncTasks(
  configured: Project,
  changeSet: ChangeSet,
  remedies: TaskOf<'remedy'>[],
  recordedAs: { version: string | null } | undefined,
): DeployTask[] {
  const [version, isRecorded] = [recordedAs?.version ?? null, recordedAs !== undefined]
  const dependencies = dependenciesIn(changeSet)
  // helmfile guarantees only the order of `needs` and of its files. If the plan depends on any other, sync one release
  // at a time.
  const unenforced = syncConcurrencyOf(configured) === 1 ? undefined : dependencies.find(isUnenforced)
  const project = unenforced
    ? { ...configured, options: { ...configured.options, syncConcurrency: 1 } }
    : configured
  const serialReason =
    unenforced &&
    `${namespacedName(unenforced.earlier)} has to come before ${namespacedName(unenforced.later)}, because of ${describeObject(unenforced.object)}`

  // The key includes the unit's index, since one release may be in two files.
  const keyOfUnit = (unit: Unit): string =>
    `sync/release/${changeSet.units.indexOf(unit)}/${namespacedName(unit)}`
  const remediesBefore = (unit: Unit | undefined): string[] =>
    remedies
      .filter(({ remedy: { remedy, subject } }) => remedy.runsBefore(subject).includes(unit))
      .map(({ key }) => key)
  const synced = releasesIn(changeSet)
  const releases = synced.map((release): DeployTask => {
    const earlier = [
      ...neededBy(release),
      ...dependencies.filter(({ later }) => later === release).map((it) => it.earlier),
    ]
    const after = [...new Set(earlier.map(keyOfUnit)), ...remediesBefore(release)]
    return { kind: 'release', key: keyOfUnit(release), after, isRecorded: false, release }
  })
  const [crds, helmfile] = [
    syncKey(version, 'crds'),
    syncKey(version, 'helmfile', project.invocation.selectors),
  ]
  // A skipped release with a `preapply` hook still has to be selected, so that the hook runs.
  const skipped = releasesIn({ units: changeSet.skipped ?? [] })
  const selected = [...synced, ...skipped.filter(({ settings }) => settings.helmfileHooks.length > 0)]
  const only = skipped.length > 0 ? selected.flatMap((it) => it.declaration ?? []) : undefined
  const command =
    synced.length > 0 ? syncCommand(project, changeSet.namespaces !== undefined, only) : undefined
  return [
    { kind: 'crds', key: crds, after: remediesBefore(undefined), isRecorded },
    { kind: 'helmfile', key: helmfile, after: [crds], isRecorded, project, command, serialReason },
    // The release and remedy tasks are carried out while helmfile runs.
    ...releases,
    ...remedies,
  ]
}

/** Returns the units that a unit waits for, with each skipped release replaced by its own needs. */
function neededBy({ needs }: Unit): Unit[] {
  const needed = new Set(needs)
  for (const unit of needed) if (isSkipped(unit)) for (const further of unit.needs) needed.add(further)
  return [...needed].filter((it) => !isSkipped(it))
}

function rollbackTasks(
  { helm, deploy, revisions, sets }: Extract<Deployer, { kind: 'rollback' }>,
  changeSet: ChangeSet,
  remedies: TaskOf<'remedy'>[],
): DeployTask[] {
  const stuckSets = stuckStatefulSets(sets, changeSet)
  const takeBack = (release: Release): DeployTask[] => {
    const target = revisions.get(namespacedName(release))
    // A release that a step has replaced is first uninstalled, and then installed again from its saved record.
    const isMakingWay = target && release.action === 'uninstall'
    const [label, revision] = isMakingWay
      ? [`${namespacedName(release)}/uninstall`, undefined]
      : [namespacedName(release), target]
    const own = stuckSets.filter((it) => it.release === release)
    const args = helmArgsFor(release, revision, helm, {
      hasStuckPods: own.some(({ stuck }) => stuck.length > 0),
    })
    return [
      { kind: 'records', key: `rollback/records/${label}`, ...UNRECORDED, release, revision },
      ...remedies.filter((it) => it.release === release),
      {
        kind: 'revision',
        key: `rollback/release/${label}`,
        after: [],
        isRecorded: true,
        release,
        helm,
        args,
        sets: own,
      },
    ]
  }
  return chainTasks([
    ...remedies.filter(({ release }) => !release),
    ...releasesIn(changeSet).flatMap(takeBack),
    {
      kind: 'pods',
      key: 'rollback/pods',
      ...UNRECORDED,
      sets: stuckSets.filter((it) => !changeSet.units.includes(it.release)),
    },
    { kind: 'hand-back', key: 'rollback/hand-back', ...UNRECORDED, deploy },
    { kind: 'spared', key: 'rollback/spared', ...UNRECORDED },
  ])
}

function helmArgsFor(
  { name, namespace, settings }: Release,
  revision: Revision | undefined,
  helm: Helm,
  { hasStuckPods = false } = {},
): string[] {
  // Helm 4's own way to wait gives up on a StatefulSet as soon as it sees a Pod that crashes.
  const strategy = hasStuckPods ? 'legacy' : settings.waitStrategy
  const wait = [
    strategy && helm.major >= 4 ? `--wait=${strategy}` : '--wait',
    ...(settings.waitsForJobs ? ['--wait-for-jobs'] : []),
  ]
  const common = [
    `--namespace=${namespace}`,
    ...(settings.runsHooks ? [] : ['--no-hooks']),
    ...(settings.timeout ? [`--timeout=${settings.timeout}`] : []),
  ]
  if (!revision) return ['uninstall', name, ...common]
  return [
    'rollback',
    name,
    String(revision.number),
    ...common,
    // Helm's history limit could prune the very revision that a second attempt needs.
    '--history-max=0',
    ...(settings.waits ? wait : []),
    // Without this flag, Helm 4 applies a Helm 3 revision client-side, and overwrites hand edits.
    ...(helm.major >= 4 ? [`--server-side=${settings.serverSide}`] : []),
    ...(settings.serverSide && settings.forcesConflicts ? ['--force-conflicts'] : []),
  ]
}
