import { APPLICATIONS } from '../clients/argocd/application.ts'
import { recordStorage } from '../clients/helm/records.ts'
import type { Discovery } from '../clients/kube/discovery.ts'
import { readNamespacePhase } from '../clients/kube/namespaces.ts'
import { type RequiredAccess, readMissingPermissions } from '../clients/kube/permissions.ts'
import { qualifiedName } from '../clients/kube/resource.ts'
import { CONFIG_MAPS, LEASES, NAMESPACES, SECRETS } from '../objects/kinds.ts'
import type { NamespacedName } from '../objects/object.ts'
import { LEDGER_NAME } from '../state/ledger/store.ts'
import { LEASE_NAME } from '../state/lock/lease.ts'
import type { Session } from '../state/session.ts'
import type { Step } from './modules/define.ts'
import type { Finding } from './rules/finding.ts'

/** The lock, the ledger and the backups. */
export async function stateNeeds({ kube, stateNamespace: namespace }: Session): Promise<RequiredAccess[]> {
  return [
    ...((await readNamespacePhase(kube, namespace)) === 'missing'
      ? [{ verbs: ['create'], resource: NAMESPACES }]
      : []),
    { verbs: ['create'], resource: LEASES, namespace },
    { verbs: ['get', 'patch'], resource: LEASES, namespace, name: LEASE_NAME },
    { verbs: ['create'], resource: CONFIG_MAPS, namespace },
    { verbs: ['get', 'patch'], resource: CONFIG_MAPS, namespace, name: LEDGER_NAME },
    { verbs: ['create', 'list', 'delete'], resource: SECRETS, namespace },
  ]
}

export function stepNeeds(steps: Step[], discovery: Discovery): RequiredAccess[] {
  const declared = steps.flatMap(({ permissions = [] }) => permissions)
  return [
    ...(steps.some(({ application }) => application)
      ? [{ verbs: ['list', 'get', 'patch'], resource: APPLICATIONS }]
      : []),
    ...declared.flatMap(({ verbs, kinds, namespace }) =>
      kinds.flatMap((kind) => {
        // Applications may be in another cluster, which is asked later.
        const resource = kind === qualifiedName(APPLICATIONS) ? APPLICATIONS : discovery.lookUp(kind)
        return resource ? [{ verbs, resource, namespace }] : []
      }),
    ),
  ]
}

/** Helm's own records. */
export function releaseNeeds({ env }: Session, releases: NamespacedName[]): RequiredAccess[] {
  const verbs = ['list', 'get', 'create', 'update']
  return releases.map(({ namespace }) => ({ verbs, resource: recordStorage(env), namespace }))
}

export async function permissionFindings(
  { kube, argocd, concurrency }: Session,
  needs: RequiredAccess[],
): Promise<Finding[]> {
  const isArgos = ({ resource }: RequiredAccess): boolean => resource === APPLICATIONS
  const hasArgo = needs.some(isArgos) && (await argocd.kube.discover()).find(APPLICATIONS) !== undefined
  const argoNeeds = (hasArgo ? needs.filter(isArgos) : []).flatMap((need) =>
    argocd.namespaces.length > 0 ? argocd.namespaces.map((namespace) => ({ ...need, namespace })) : [need],
  )
  const missing = [
    ...(await readMissingPermissions(
      kube,
      needs.filter((need) => !isArgos(need)),
      concurrency,
    )),
    ...(await readMissingPermissions(argocd.kube, argoNeeds, concurrency)),
  ]
  if (missing.length === 0) return []
  return [
    {
      rule: 'missing-permission',
      severity: 'error',
      message: ['This user may not:', ...missing.map((permission) => `- ${permission}`)].join('\n'),
      fix: 'Ask for these permissions, or use another --context.',
    },
  ]
}
