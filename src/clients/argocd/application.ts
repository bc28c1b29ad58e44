import { isKind, type Resource } from '../../objects/kinds.ts'
import type { LiveMetadata, NamespacedName, ObjectId } from '../../objects/object.ts'

const argoResource = (kind: string): Resource => ({
  group: 'argoproj.io',
  apiVersion: 'argoproj.io/v1alpha1',
  kind,
  plural: `${kind.toLowerCase()}s`,
  namespaced: true,
})

export const APPLICATIONS = argoResource('Application')
export const PROJECTS = argoResource('AppProject')
export const APPLICATION_SETS = argoResource('ApplicationSet')

export interface ApplicationSource {
  repoURL?: string
  path?: string
  chart?: string
  targetRevision?: string
}

export interface IgnoreRule {
  group?: string
  namespace?: string
  kind?: string
  name?: string
  jsonPointers?: string[]
  jqPathExpressions?: string[]
  managedFieldsManagers?: string[]
}

/** The parts of Argo CD's Application that shipstep reads. */
export interface Application {
  metadata: LiveMetadata
  spec: {
    project?: string
    source?: ApplicationSource
    sources?: ApplicationSource[]
    sourceHydrator?: unknown
    destination: { server?: string; name?: string; namespace?: string }
    ignoreDifferences?: IgnoreRule[]
    syncPolicy?: {
      automated?: Record<string, unknown>
      syncOptions?: string[]
      managedNamespaceMetadata?: unknown
    }
  }
  operation?: Operation
  status?: {
    resources?: {
      group?: string
      version?: string
      kind: string
      namespace?: string
      name: string
      /** `Synced` or `OutOfSync`. */
      status?: string
      hook?: boolean
      requiresPruning?: boolean
    }[]
    sync?: {
      status?: string
      /**
       * The revision that the source resolved to at the last comparison. An Application with several sources has
       * `revisions`.
       */
      revision?: string
      revisions?: string[]
      comparedTo?: Partial<Pick<Application['spec'], 'source' | 'sources' | 'destination'>>
    }
    controllerNamespace?: string
    health?: { status?: string; message?: string }
    conditions?: { type: string; message: string }[]
    operationState?: {
      phase: string
      message?: string
      operation?: Operation
      syncResult?: {
        resources?: {
          group?: string
          kind: string
          namespace?: string
          name: string
          status?: string
          message?: string
        }[]
      }
    }
  }
}

export interface Operation {
  initiatedBy?: { username?: string; automated?: boolean }
  info?: { name: string; value: string }[]
  sync?: { syncOptions?: string[]; prune?: boolean }
}

export const SERVER_SIDE = 'ServerSideApply=true'

/** The names by which Argo CD knows the cluster that it runs in. */
export const LOCAL_CLUSTER = ['https://kubernetes.default.svc', 'in-cluster']

export function isApplication(id: Pick<ObjectId, 'group' | 'kind'>): boolean {
  return isKind(id, APPLICATIONS)
}

export function isApplicationOrSet(id: Pick<ObjectId, 'group' | 'kind'>): boolean {
  return isKind(id, APPLICATIONS, APPLICATION_SETS)
}

export function applicationId({ namespace, name }: NamespacedName): ObjectId {
  return { group: APPLICATIONS.group, kind: APPLICATIONS.kind, namespace, name }
}

/** Returns the objects in the Application's `status.resources`, without hooks. */
export function listedResources({ status }: Application): (ObjectId & { requiresPruning?: boolean })[] {
  return (status?.resources ?? [])
    .filter(({ hook }) => !hook)
    .map(({ group = '', kind, namespace = '', name, requiresPruning }) => ({
      group,
      kind,
      namespace,
      name,
      ...(requiresPruning && { requiresPruning }),
    }))
}

export function applicationName({ metadata }: Application): string {
  return `${metadata.namespace}/${metadata.name}`
}

export function syncOptionsOf({ spec }: Application): string[] {
  return spec.syncPolicy?.syncOptions ?? []
}

/** Since Argo CD 3.1, `enabled: false` turns auto-sync off and keeps its settings. */
export function autoSyncOf({ spec }: Application): Record<string, unknown> | undefined {
  const automated = spec.syncPolicy?.automated
  return automated?.enabled === false ? undefined : automated
}

export function hasAutoPrune(application: Application): boolean {
  return autoSyncOf(application)?.prune === true
}

export function hasServerSideApply(application: Application): boolean {
  return syncOptionsOf(application).includes(SERVER_SIDE)
}

export function deploysTo({ spec: { destination } }: Application, names: string[]): boolean {
  const canonical = (name = ''): string => name.replace(/(:443)?\/*$/, '')
  return names.map(canonical).includes(canonical(destination.server || destination.name))
}

/** Either the Application now has the option, or `gitChange` says where it has to be added. */
export type ServerSideResult = { enabled: true } | { enabled: false; gitChange: string }
