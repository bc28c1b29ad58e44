import { createHash } from 'node:crypto'
import { existsSync, readFileSync } from 'node:fs'
import { dirname, join, relative, resolve } from 'node:path'
import pLimit from 'p-limit'
import { readHistory, recordStorage } from '../../../../clients/helm/records.ts'
import { HelmfileError } from '../../../../clients/helmfile/cli.ts'
import { type Project, readDeclaredReleases, withoutSelection } from '../../../../clients/helmfile/project.ts'
import { unlessForbidden } from '../../../../clients/kube/api-error.ts'
import { listAll } from '../../../../clients/kube/pages.ts'
import { type NamespacedName, namespacedName, parseNamespacedName } from '../../../../objects/object.ts'
import { claimPrefixesOf } from '../../../../objects/storage.ts'
import {
  type HelmfileId,
  type HelmfileInventory,
  isSameHelmfile,
} from '../../../../state/ledger/inventories.ts'
import type { Session } from '../../../../state/session.ts'
import { lazy } from '../../../../util/lazy.ts'
import type { LeftBehind, RemovedReleases } from '../../../diff/change-set.ts'
import type { Release } from '../release.ts'

/** Identifies the helmfile, and lists its releases. */
export function inventoryOf(project: Project): HelmfileInventory {
  return { ...helmfileIdOf(project), releases: project.listed.map(namespacedName) }
}

export function helmfileIdOf({ invocation: { file, environment, stateValues } }: Project): HelmfileId {
  const id = { ...identifyHelmfile(file), environment }
  // State values may select the releases, as for one tenant. The checkout then does not identify the inventory, and only
  // its releases do.
  return stateValues.length > 0 ? { ...id, checkout: '' } : id
}

export function identifyHelmfile(file: string): Omit<HelmfileId, 'environment'> {
  const root = checkoutRoot(dirname(resolve(file)))
  const digest = (text: string): string => createHash('sha256').update(text).digest('hex').slice(0, 16)
  const remote = remoteNameOf(root)
  return { file: relative(root, file), checkout: digest(root), repository: remote && digest(remote) }
}

/** The folder from which a helmfile's path is recorded. */
export function checkoutRoot(folder: string): string {
  return repositoryOf(folder) ?? process.cwd()
}

/** Returns `owner/name` of the remote `origin`, which is the same over SSH and HTTPS, and holds no token. */
function remoteNameOf(root: string): string | undefined {
  const file = join(root, '.git/config')
  const config = existsSync(file) ? readFileSync(file, 'utf8') : ''
  return /\[remote "origin"\][^[]*?\burl = \S*?([\w.-]+\/[\w.-]+?)(\.git)?\/?$/m
    .exec(config)?.[1]
    ?.toLowerCase()
}

function repositoryOf(folder: string): string | undefined {
  if (existsSync(join(folder, '.git'))) return folder
  return dirname(folder) === folder ? undefined : repositoryOf(dirname(folder))
}

/** Finds the deployed releases that the helmfile no longer has: from its inventory, or by a guess if it has none yet. */
export async function readLeftBehind(
  session: Session,
  { project, inventory: declared }: { project: Project; inventory: HelmfileInventory },
  releases: Release[],
  inventories: HelmfileInventory[],
): Promise<RemovedReleases> {
  const { kube, env, readConcurrency, warnOnce } = session
  const own = inventories.filter((it) => isSameHelmfile(it, declared))
  const suspects: LeftBehind[] =
    own.length > 0
      ? own.flatMap((it) => it.releases).map(parseNamespacedName)
      : await readPossibleOrigins(session, releases, inventories)
  const all = lazy(() => readAllReleaseNames(session, project))
  const absentees: RemovedReleases = { leftBehind: [], gone: [] }
  await pLimit(readConcurrency).map(suspects, async (suspect) => {
    const label = namespacedName(suspect)
    if (declared.releases.includes(label) || ((await all())?.includes(label) ?? true)) return
    const history = await unlessForbidden(
      readHistory(kube, recordStorage(env), suspect).then((it) => it ?? null),
    )
    const heir = releases.find(({ action, name }) => action === 'install' && name === suspect.name)
    if (history === undefined)
      warnOnce(
        `Release ${label} is no longer in the helmfile, and this user may not see whether it is deployed.`,
      )
    else if (history === null) absentees.gone.push(label)
    else if (own.length > 0 || (await history.current.content()).chart?.name === heir?.chart?.name)
      absentees.leftBehind.push({
        ...suspect,
        movedTo: heir && { namespace: heir.namespace, name: heir.name },
      })
  })
  absentees.leftBehind.sort((one, other) => namespacedName(one).localeCompare(namespacedName(other)))
  return absentees
}

/** Lists all the helmfile's releases, or returns undefined if a file outside the selection cannot be read. */
async function readAllReleaseNames(
  { signal, warnOnce }: Session,
  { invocation, userFlags, listed }: Project,
): Promise<string[] | undefined> {
  if (invocation.selectors.length === 0) return listed.map(namespacedName)
  try {
    return (await readDeclaredReleases(withoutSelection(invocation), userFlags, signal())).map(namespacedName)
  } catch (error) {
    if (!(error instanceof HelmfileError)) throw error
    warnOnce(
      'The releases outside the selection cannot be listed, so it is unknown whether one has left the helmfile.',
    )
    return undefined
  }
}

/**
 * Finds releases in other namespaces that a first install may have been moved from. The name alone is not enough,
 * since many teams install a `redis`.
 */
async function readPossibleOrigins(
  { kube, env }: Session,
  releases: Release[],
  inventories: HelmfileInventory[],
): Promise<NamespacedName[]> {
  const installs = releases.filter(({ action }) => action === 'install')
  if (installs.length === 0) return []
  const labelSelector = `owner=helm,status=deployed,name in (${installs.map(({ name }) => name).join(',')})`
  const records =
    (await unlessForbidden(listAll(kube, recordStorage(env), { labelSelector, metadataOnly: true }))) ?? []
  const deployed = records.map(({ metadata }) => ({
    namespace: metadata.namespace ?? '',
    name: metadata.labels?.name ?? '',
  }))
  const isPartOf = (one: string, other: string): boolean => `-${other}-`.includes(`-${one}-`)
  return installs.flatMap(({ name, namespace, objects }) => {
    const namesakes = deployed.filter((it) => it.name === name)
    const keepsData = objects.some(
      ({ id, manifest }) => id.kind === 'PersistentVolumeClaim' || claimPrefixesOf(manifest).length > 0,
    )
    return namesakes
      .filter(
        (it) =>
          (keepsData && namesakes.length === 1) ||
          isPartOf(it.namespace, namespace) ||
          isPartOf(namespace, it.namespace),
      )
      .filter((it) => !inventories.some((inventory) => inventory.releases.includes(namespacedName(it))))
  })
}
