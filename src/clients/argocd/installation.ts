import { errorMessage, ShipstepError } from '../../util/errors.ts'
import { hasStatus, unlessAbsent } from '../kube/api-error.ts'
import type { KubeClient } from '../kube/client.ts'
import { listAll } from '../kube/pages.ts'
import { APPLICATIONS, type Application, applicationName, deploysTo } from './application.ts'

/** Where the Applications of the cluster under upgrade are. */
export interface ArgoCdInstallation {
  /** Argo CD's own cluster, which may be another. */
  kube: KubeClient
  /** The namespaces to search for Applications, or none to search all. */
  namespaces: string[]
  /** What Applications call the cluster under upgrade: a server URL or a name. */
  destinations: string[]
  /** The Application that runs shipstep as a hook. It is waiting for shipstep, so nothing may wait for it. */
  ownApplication: string | undefined
}

/** Lists the Applications, or those with this name. A cluster without Argo CD has none. */
export async function listApplications(
  { kube, namespaces }: ArgoCdInstallation,
  name?: string,
): Promise<Application[]> {
  const fieldSelector = name && `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`
  const applications: Application[] = []
  try {
    for (const namespace of namespaces.length > 0 ? namespaces : [undefined]) {
      applications.push(
        ...((await unlessAbsent(listAll<Application>(kube, APPLICATIONS, { namespace, fieldSelector }))) ??
          []),
      )
    }
    return applications
  } catch (error) {
    if (!hasStatus(error, 403)) throw error
    // The server checks permissions first, so it also refuses to list a kind that it does not have.
    if ((await kube.discover()).versionsOf(APPLICATIONS).length === 0) return []
    throw new ShipstepError(
      `Cannot list Argo CD's Applications: ${errorMessage(error)}`,
      'Ask for that permission, or look only where you may with --argocd-namespace.',
      { cause: error },
    )
  }
}

/** Reads the Application `name` or `namespace/name`. It never returns one that deploys to another cluster. */
export async function readApplication(
  installation: ArgoCdInstallation,
  reference: string,
): Promise<Application | undefined> {
  const [name = '', namespace] = reference.split('/').reverse()
  if (!name)
    throw new ShipstepError(`"${reference}" does not name an Application`, 'Write name or namespace/name.')
  const namesakes = await listApplications(
    namespace ? { ...installation, namespaces: [namespace] } : installation,
    name,
  )
  const [found, other] = namesakes.filter((application) => deploysTo(application, installation.destinations))
  if (found && other) {
    throw new ShipstepError(
      `Both ${applicationName(found)} and ${applicationName(other)} are Applications`,
      'Name one with its namespace.',
    )
  }
  const [elsewhere] = namesakes
  if (found || !elsewhere) return found
  const { server, name: cluster } = elsewhere.spec.destination
  throw new ShipstepError(
    `Application ${applicationName(elsewhere)} deploys to ${server || cluster}, not to ${installation.destinations.join(' or ')}`,
    'If that is this cluster, pass it as --argocd-destination.',
  )
}

export function isOwnApplication({ ownApplication }: ArgoCdInstallation, application: Application): boolean {
  return ownApplication === application.metadata.name || ownApplication === applicationName(application)
}
