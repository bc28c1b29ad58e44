import type { Change } from '../changes/change.ts'
import { manifestsIn } from '../changes/change.ts'
import { pairWithLive } from '../changes/pair.ts'
import type { DesiredState } from '../changes/unit.ts'
import { HelmfileError } from '../helmfile/cli.ts'
import type { Project } from '../helmfile/project.ts'
import { renderOffline } from '../helmfile/render/offline.ts'
import { hasStatus, unlessForbidden } from '../kube/api-error.ts'
import type { Discovery } from '../kube/discovery.ts'
import { isNamespaceTerminating } from '../kube/namespaces.ts'
import type { Need } from '../kube/permissions.ts'
import type { Resource } from '../kube/resource.ts'
import type { Step } from '../modules/define.ts'
import type { LiveObject, ObjectId } from '../objects/object.ts'
import { idOf, keyOf } from '../objects/object.ts'
import { syncNeeds } from '../releases/permissions.ts'
import { applyRules, EARLY_RULES } from '../rules/catalogue.ts'
import { changeSetOf } from '../rules/change-set.ts'
import type { Finding } from '../rules/finding.ts'
import { settingFindings } from '../rules/helm-settings.ts'
import { ruleContextOf } from '../rules/rule.ts'
import type { Session } from '../session/session.ts'
import type { Rendering } from '../sources/helmfile/render.ts'
import { readHistories, renderTarget, targetFrom } from '../sources/helmfile/render.ts'
import { readRunChanges } from './forecast.ts'
import { permissionFindings, releaseNeeds, stateNeeds, stepNeeds } from './permissions.ts'

/** The helmfile's objects, paired with the cluster's. */
export interface Paired {
  rendering: Rendering
  changes: Change[]
}

export interface Preflight {
  findings: Finding[]
  /** Undefined if there is no sync, or if the findings rule out a closer look at it. */
  paired?: Paired
}

export function otherClusters({ kube }: Session, { releases, helm }: Project): Finding[] {
  const findings = settingFindings(releases, { helmMajor: helm.major, context: kube.context.name })
  return findings.filter(({ rule }) => rule === 'other-cluster')
}

export async function renderAndPair(
  session: Session,
  project: Project,
  { mayFail, earlier }: { mayFail?: boolean; earlier?: Paired } = {},
): Promise<Paired> {
  const rendering = await renderTarget(session, project, { mayFail, earlier: earlier?.rendering })
  const changes = await readRunChanges(session, rendering.target, earlier?.changes)
  session.secrets.addFrom(manifestsIn(changes, rendering.target))
  return { rendering, changes }
}

/** Finds, without writing, all that is sure to stop these steps and this sync, whatever the steps do. */
export async function preflight(
  session: Session,
  steps: Step[],
  project: Project | undefined,
  mayRender = true,
): Promise<Preflight> {
  const { kube } = session
  const discovery = await kube.discover()
  const needs = [...(await stateNeeds(session)), ...stepNeeds(steps, discovery)]
  const ownFindings = async (): Promise<Finding[]> => [
    ...(await stateFindings(session)),
    ...(await permissionFindings(session, needs)),
  ]
  if (!project) return { findings: await ownFindings() }

  const settings = settingFindings(project.releases, {
    helmMajor: project.helm.major,
    context: kube.context.name,
  })
  // Such a helmfile is not even rendered, since Helm might ask the wrong cluster.
  if (settings.length > 0) return { findings: [...settings, ...(await ownFindings())] }
  needs.push(...releaseNeeds(session, project.releases))

  let paired: Paired | undefined
  try {
    paired = mayRender ? await renderAndPair(session, project) : undefined
  } catch (error) {
    if (!hasStatus(error, 403) && !(error instanceof HelmfileError && error.says(/\bforbidden\b/)))
      throw error
    // The permissions name whatever is forbidden here, along with all else that is missing.
    needs.push(...(await blindNeeds(session, project, discovery)))
    const findings = await ownFindings()
    if (findings.length === 0) throw error
    return { findings }
  }
  if (paired) needs.push(...(await syncNeeds(session, paired.rendering.target, paired.changes)))
  const findings = await ownFindings()
  if (findings.length > 0) return { findings }

  const target = paired?.rendering.target ?? (await unrenderedTarget(session, project, discovery))
  return {
    findings: applyRules(EARLY_RULES, changeSetOf(target, paired?.changes ?? []), ruleContextOf(session)),
    paired,
  }
}

async function unrenderedTarget(
  session: Session,
  project: Project,
  discovery: Discovery,
): Promise<DesiredState> {
  const renders = project.releases
    .filter(({ installed }) => installed)
    .map((release) => ({ release, objects: [] }))
  return targetFrom(session, project, renders, await readHistories(session, project.releases), discovery)
}

/** What the sync needs, for a user who may not see it all. What cannot be read counts as there, if it is on record. */
async function blindNeeds(session: Session, project: Project, discovery: Discovery): Promise<Need[]> {
  const renders = await renderOffline(project, session.secrets, session.signal())
  const withHistories = async (): Promise<DesiredState> =>
    targetFrom(session, project, renders, await readHistories(session, project.releases), discovery)
  const target =
    (await unlessForbidden(withHistories())) ??
    (await targetFrom(session, project, renders, new Map(), discovery))
  const onRecord = new Map(
    target.units.flatMap(({ previous }) => previous).map((it) => [keyOf(idOf(it)), it as LiveObject]),
  )
  const read = (resource: Resource, id: ObjectId): Promise<LiveObject | undefined> =>
    session.kube
      .get(resource, id)
      .catch((error: unknown) => (hasStatus(error, 403) ? onRecord.get(keyOf(id)) : Promise.reject(error)))
  return syncNeeds(session, target, await pairWithLive(target, read, session.concurrency))
}

async function stateFindings({ kube, stateNamespace }: Session): Promise<Finding[]> {
  if (!(await isNamespaceTerminating(kube, stateNamespace))) return []
  return [
    {
      rule: 'state-namespace',
      severity: 'error',
      object: { group: '', kind: 'Namespace', namespace: '', name: stateNamespace },
      message: 'The state namespace is being terminated, and the ledger and the backups go with it',
      fix: 'Wait until it is gone, and pass --from on the next `up`. Or use another --state-namespace.',
    },
  ]
}
