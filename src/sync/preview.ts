import pLimit from 'p-limit'
import { BEFORE_FIRST_APPLY, HELM } from '../fields/managers.ts'
import { ApiError, hasStatus, orRefusal } from '../kube/api-error.ts'
import type { KubeClient } from '../kube/client.ts'
import { keyOf, type LiveObject, type ObjectId } from '../objects/object.ts'
import type { Repairs } from '../repair/fix.ts'
import type { Blocker } from '../rules/finding.ts'
import type { Session } from '../session/session.ts'
import { isForced } from './crds.ts'
import { helmAbsorbsItsUpdates } from './hand-over.ts'
import { namespacesCreatedByHelm, renderedNamespace } from './namespaces.ts'
import { withHelmMetadata } from './releases.ts'
import { definitionIn, type InspectedObject, type Inspection, kindKeyOf } from './survey.ts'
import { doubtAcceptance, doubtRefusal } from './validity.ts'
import { conflictBlockers, isInconclusive, isRejection, rejectionBlocker } from './verdicts.ts'

export interface Preview {
  /** How many objects the API server has passed or refused. */
  previewed: number
  notPreviewed: (ObjectId & { reason: string })[]
  blockers: Blocker[]
}

interface Previewer {
  kube: KubeClient
  inspection: Inspection
  /** The hand-overs that are so far only planned, by object: whom each replaces, and the fields that it keeps. */
  planned: Map<string, { from: string[]; kept: string[] }>
  /** The kinds whose CRD this sync adds or changes. */
  changingKinds: Set<string>
}

interface Verdict {
  object: ObjectId
  blockers: Blocker[]
  notPreviewed?: string
}

/** Applies each object as `helm`, in a dry run. Helm's own dry run passes what the real one rejects. */
export async function preview(
  session: Session,
  inspection: Inspection,
  { objects: repairs, atRisk }: Repairs,
): Promise<Preview> {
  const pending = repairs.filter(({ outcome }) => outcome !== 'repaired')
  const previewer: Previewer = {
    kube: session.kube,
    inspection,
    planned: new Map(
      pending.map((repair) => [
        keyOf(repair),
        { from: repair.from, kept: atRisk === 'prune' ? [] : repair.atRisk },
      ]),
    ),
    changingKinds: new Set(),
  }
  const objects = inspection.objects.filter(({ serverSide }) => serverSide)
  const crds = objects.filter(({ manifest }) => definitionIn(manifest))
  const verdicts: Verdict[] = []
  // CRDs first, because an old schema's verdict on a custom resource counts for nothing.
  for (const batch of [crds, objects.filter((object) => !crds.includes(object))]) {
    verdicts.push(...(await pLimit(session.concurrency).map(batch, (object) => judge(previewer, object))))
  }
  const notPreviewed = verdicts.flatMap(({ object, notPreviewed: reason }) =>
    reason ? [{ ...object, reason }] : [],
  )
  return {
    previewed: verdicts.length - notPreviewed.length,
    notPreviewed,
    blockers: verdicts.flatMap(({ blockers }) => blockers),
  }
}

async function judge(previewer: Previewer, object: InspectedObject): Promise<Verdict> {
  const { kube, inspection, changingKinds, planned } = previewer
  const { id, live, manifest } = object
  const resource = inspection.discovery.find(manifest)
  if (!resource) return judgeUnserved(previewer, object)
  if (object.isReplaced)
    return { object: id, blockers: [], notPreviewed: 'it is deleted with its old release, and created again' }

  const absorbed = await absorbedManagers(previewer, object)
  const apply = (force: boolean): Promise<LiveObject | ApiError> =>
    orRefusal(kube.apply(resource, withHelmMetadata(object), { manager: HELM, force, dryRun: true }))
  const first = await apply(isForced(inspection.project, object))
  const blockers = hasStatus(first, 409) ? conflictBlockers(id, first.causes, absorbed) : []
  const result = hasStatus(first, 409) ? await apply(true) : first

  const definition = definitionIn(manifest)
  if (definition && (result instanceof ApiError || result.metadata.generation !== live?.generation))
    changingKinds.add(definition.kindKey)
  const kept = planned.get(keyOf(id))?.kept ?? []
  const trial = { kube, resource, id, apply: { manager: HELM, manifest, absorbed, kept } }
  const verdict = (more: Blocker[]): Verdict => ({ object: id, blockers: [...blockers, ...more] })
  if (!(result instanceof ApiError))
    return verdict(absorbed.length > 0 ? await doubtAcceptance(trial, result) : [])

  const excuse = excuseFor(previewer, object, result)
  if (excuse) return { object: id, blockers, notPreviewed: excuse }
  if (!isRejection(result) && result.status !== 404) throw result
  return verdict(live ? await doubtRefusal(trial, result) : [rejectionBlocker(id, result)])
}

function judgeUnserved(
  { inspection, changingKinds }: Previewer,
  { id, manifest, release }: InspectedObject,
): Verdict {
  const pass = (notPreviewed: string): Verdict => ({ object: id, blockers: [], notPreviewed })
  if (changingKinds.has(kindKeyOf(id))) return pass('its CRD arrives in this upgrade')
  // An operator may install its own CRDs, where no chart shows them.
  if (release.hasPrerequisites || inspection.project.releases[0] !== release)
    return pass(`${manifest.apiVersion} is not served yet; a hook or an earlier release may bring it`)
  const message = `The cluster does not serve ${id.kind} in ${manifest.apiVersion}, and no chart brings it`
  const fix = 'Install its CRD, or mend its apiVersion.'
  return { object: id, blockers: [{ rule: 'invalid-object', object: id, message, fix }] }
}

function excuseFor(
  { inspection, changingKinds }: Previewer,
  { id: { namespace, ...kind }, release }: InspectedObject,
  refusal: ApiError,
): string | undefined {
  if (refusal.message.startsWith(`namespaces "${namespace}" not found`)) {
    if (renderedNamespace(inspection, namespace) || namespacesCreatedByHelm(inspection).includes(namespace))
      return 'its namespace arrives in this upgrade'
    return release.hasPrerequisites
      ? 'its namespace is missing; a hook or another release may bring it'
      : undefined
  }
  if (changingKinds.has(kindKeyOf(kind)) && isRejection(refusal)) return 'its CRD changes in this upgrade'
  return isInconclusive(refusal) ? refusal.message : undefined
}

async function absorbedManagers({ planned }: Previewer, object: InspectedObject): Promise<string[]> {
  const handedOver = planned.get(keyOf(object.id))?.from ?? []
  return [
    ...handedOver,
    ...(handedOver.length > 0 && !object.live?.managedFields ? [BEFORE_FIRST_APPLY] : []),
    ...((await helmAbsorbsItsUpdates(object)) ? [HELM] : []),
  ]
}
