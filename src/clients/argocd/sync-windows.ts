import { Cron } from 'croner'
import type { LiveMetadata } from '../../objects/object.ts'
import { ShipstepError } from '../../util/errors.ts'
import type { Log } from '../../util/log.ts'
import { parseDuration } from '../../util/units.ts'
import { unlessAbsent, unlessForbidden } from '../kube/api-error.ts'
import { listAll } from '../kube/pages.ts'
import { type Application, applicationName, PROJECTS } from './application.ts'
import { matchesGlob } from './glob.ts'
import type { ArgoCdInstallation } from './installation.ts'

export interface SyncWindow {
  kind: string
  schedule: string
  duration: string
  timeZone?: string
  manualSync?: boolean
  andOperator?: boolean
  applications?: string[]
  clusters?: string[]
  namespaces?: string[]
}

interface AppProject {
  metadata: LiveMetadata
  spec?: { syncWindows?: SyncWindow[] }
}

/**
 * Throws if a sync window forbids a sync now. Only Argo CD's own API server would check that, and shipstep bypasses
 * it.
 */
export async function checkSyncWindows(
  { kube, namespaces }: ArgoCdInstallation,
  application: Application,
  log: Log,
): Promise<void> {
  const { namespace } = application.metadata
  const { project: name = 'default' } = application.spec
  const read = async (): Promise<AppProject | undefined> => {
    const beside = await kube.get<AppProject>(PROJECTS, { namespace, name })
    if (beside || namespaces.length > 0) return beside
    // An Application may lie outside Argo CD's own namespace, where the projects are.
    return (await unlessAbsent(listAll<AppProject>(kube, PROJECTS, {})))?.find(
      ({ metadata }) => metadata.name === name,
    )
  }
  const windows = await unlessForbidden(read().then((project) => project?.spec?.syncWindows ?? []))
  if (!windows)
    return log.warn(`You may not read the AppProject ${name}, so its sync windows were not checked.`)
  const [closed] = forbiddingWindows(windows, application, new Date())
  if (!closed) return
  throw new ShipstepError(
    `The sync windows of project ${name} forbid a sync of Application ${applicationName(application)} now (${closed.kind} at "${closed.schedule}" for ${closed.duration})`,
    'Run this again when the window allows it, or give that window `manualSync: true`.',
  )
}

/** The windows that forbid a manual sync, by Argo CD's own rule. */
export function forbiddingWindows(all: SyncWindow[], application: Application, now: Date): SyncWindow[] {
  const windows = all.filter((window) => windowAppliesTo(window, application))
  const denying = windows.filter((window) => window.kind === 'deny' && isActive(window, now))
  const allowing = windows.filter(({ kind }) => kind === 'allow')
  const inForce =
    denying.length > 0 ? denying : allowing.some((window) => isActive(window, now)) ? [] : allowing
  return inForce.filter(({ manualSync }) => !manualSync)
}

function isActive({ schedule, duration, timeZone }: SyncWindow, now: Date): boolean {
  const start = new Cron(schedule, { timezone: timeZone || 'UTC' }).nextRun(
    new Date(now.getTime() - parseDuration(duration)),
  )
  return start !== null && start <= now
}

function windowAppliesTo(window: SyncWindow, { metadata, spec: { destination } }: Application): boolean {
  const criteria = [
    { patterns: window.applications, values: [metadata.name] },
    { patterns: window.clusters, values: [destination.name, destination.server].filter(Boolean) },
    { patterns: window.namespaces, values: [destination.namespace] },
  ].flatMap(({ patterns = [], values }) =>
    patterns.length > 0
      ? [patterns.some((pattern) => values.some((value = '') => matchesGlob(pattern, value)))]
      : [],
  )
  return criteria.includes(true) && !(window.andOperator && criteria.includes(false))
}
