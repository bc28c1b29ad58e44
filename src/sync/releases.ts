import { commandLine } from '../command-line.ts'
import { isOn } from '../helmfile/flags.ts'
import { labelOf } from '../helmfile/state.ts'
import { type Manifest, nameOf } from '../objects/object.ts'
import type { Blocker } from '../rules/finding.ts'
import { formatDuration } from '../units.ts'
import type { InspectedObject, Inspection, Survey, SyncObject } from './survey.ts'

export interface ReleaseAction {
  release: string
  action: 'install' | 'upgrade' | 'uninstall'
}

export function releaseActions({ histories }: Survey): ReleaseAction[] {
  return [...histories].flatMap(([release, history]): ReleaseAction[] => {
    if (release.installed) return [{ release: labelOf(release), action: history ? 'upgrade' : 'install' }]
    return history ? [{ release: labelOf(release), action: 'uninstall' }] : []
  })
}

/** `kubectl` is the start of a command that reaches this cluster. */
export function stuckReleases(histories: Survey['histories'], kubectl: string[], now: number): Blocker[] {
  return [...histories].flatMap(([release, history]): Blocker[] => {
    if (!history?.latest.status.startsWith('pending-')) return []
    const { status, record, storage } = history.latest
    const age = formatDuration(now - Date.parse(record.creationTimestamp))
    const command = [
      ...kubectl,
      `--namespace=${release.namespace}`,
      'delete',
      storage.kind.toLowerCase(),
      record.name,
    ]
    return [
      {
        rule: 'stuck-release',
        message: `Release ${labelOf(release)} has been ${status} for ${age}`,
        fix: `Make sure that no Helm is still at work on it. Then delete the unfinished revision, which changes no object:\n${commandLine(command)}`,
      },
    ]
  })
}

/** When an atomic first install fails, Helm uninstalls it, along with what it has adopted. */
export function atomicAdoptions({ objects }: Inspection): Blocker[] {
  return objects
    .filter(({ origin, live, history }) => origin === 'template' && live && !history)
    .filter(({ release }) => isOn(release.flags, '--atomic', '--rollback-on-failure'))
    .map(({ id, release }) => ({
      rule: 'atomic-adoption',
      object: id,
      message: `It already exists, and the atomic first install of ${labelOf(release)} would delete it on failure`,
      fix: 'Set `atomic: false` on the release until it has been installed once.',
    }))
}

/** The manifest as Helm sends it. */
export function withHelmMetadata({ manifest, origin, release }: SyncObject): Manifest {
  if (origin === 'crds') return manifest
  const { labels, annotations } = manifest.metadata
  const metadata = {
    ...manifest.metadata,
    labels: { ...labels, 'app.kubernetes.io/managed-by': 'Helm' },
    annotations: {
      ...annotations,
      'meta.helm.sh/release-name': release.name,
      'meta.helm.sh/release-namespace': release.namespace,
    },
  }
  return { ...manifest, metadata }
}

/** Helm refuses an object that is new to a release, exists, and is not marked as that release's. */
export async function adoptionBlockers(object: InspectedObject): Promise<Blocker[]> {
  const { id, live, origin, release, history } = object
  if (origin !== 'template' || !live || isOn(release.flags, '--take-ownership')) return []
  const [name, namespace] = ['name', 'namespace'].map(
    (key) => live.annotations?.[`meta.helm.sh/release-${key}`],
  )
  const isLabelled = live.labels?.['app.kubernetes.io/managed-by'] === 'Helm'
  if (isLabelled && name === release.name && namespace === release.namespace) return []
  const deployed = (await history?.current())?.manifests() ?? []
  if (deployed.some(({ kind, metadata }) => nameOf({ ...id, kind, ...metadata }) === nameOf(id))) return []
  return [
    {
      rule: 'not-adoptable',
      object: id,
      message: `It exists ${name ? `and is marked as release ${namespace}/${name}'s` : 'outside Helm'}, so Helm will refuse to adopt it into ${labelOf(release)}`,
      fix: 'Set `takeOwnership: true` on the release, or pass --sync-arg=--take-ownership.',
    },
  ]
}
