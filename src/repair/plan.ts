import type { KubeClient } from '../clients/kube/client.ts'
import type { Discovery } from '../clients/kube/discovery.ts'
import { type AtRiskPolicy, atRiskFields, type NextAndPrevious } from '../objects/fields/at-risk.ts'
import { normalizeEntries, wasOwnershipStored, withoutLastApplied } from '../objects/fields/entries.ts'
import { formatFieldSet, setsField } from '../objects/fields/field-path.ts'
import { FieldSet } from '../objects/fields/field-set.ts'
import { handOver } from '../objects/fields/hand-over.ts'
import {
  ARGO_CD_MANAGER,
  clientSideEntries,
  isApplyBy,
  isSameTool,
  isTemporaryOwner,
  isUpdateBy,
  KUBECTL,
  ownedFields,
  ownsLastApplied,
} from '../objects/fields/managers.ts'
import type { MetadataEdit } from '../objects/fields/undo.ts'
import { isSecret } from '../objects/kinds.ts'
import { isRecord, type LiveMetadata, lastAppliedOf, type ManagedFieldsEntry } from '../objects/object.ts'
import { type ApplierLookup, chooseDestination } from './destination.ts'
import { readAlignedEntries, readDefaultedFields, readInitialOwnership } from './dry-runs.ts'
import type { Destination } from './results.ts'
import { candidateId, type RepairCandidate } from './selection.ts'

export interface RepairPlanner {
  kube: KubeClient
  discovery: Discovery
  lookUpApplier: ApplierLookup
  atRisk: AtRiskPolicy
  manager?: string
}

export interface RepairPlan {
  destination: Destination
  /** The managers whose fields go to the target. */
  from: string[]
  atRisk: string[]
  /** The edit to make, or undefined if the object needs none. */
  change: MetadataEdit | undefined
}

interface Transfer {
  entries: ManagedFieldsEntry[]
  from: string[]
  atRisk: string[]
  warnings: string[]
}

export async function planRepair(planner: RepairPlanner, candidate: RepairCandidate): Promise<RepairPlan> {
  const { resource, metadata } = candidate
  const claims = await planner.lookUpApplier(candidateId(candidate), metadata)
  const destination = chooseDestination(metadata, claims, planner.manager)

  // The server wipes managedFields on any patch if they name an API version that it no longer serves, so relabel those.
  const served = planner.discovery.versionsOf(resource).map(({ apiVersion }) => apiVersion)
  const { managedFields = [] } = metadata
  const retired = managedFields.filter(({ apiVersion }) => !served.includes(apiVersion))
  const before = normalizeEntries(
    managedFields.map((entry) =>
      retired.includes(entry) ? { ...entry, apiVersion: resource.apiVersion } : entry,
    ),
  )
  const relabelled = retired.map(
    ({ manager, apiVersion }) =>
      `The entry of ${manager} moves from ${apiVersion}, which is not served, to ${resource.apiVersion}.`,
  )

  const { entries, from, atRisk, warnings } = destination.target
    ? await planTransfer(planner, candidate, before, destination.target, claims.manifests)
    : { entries: before, from: [], atRisk: [], warnings: [] }
  const after = withoutLastApplied(entries)
  const lastApplied = lastAppliedOf(metadata)
  const backedUp = isSecret(resource) ? { withheld: lastApplied !== undefined } : { lastApplied }
  const isNeeded = lastApplied !== undefined || !wasOwnershipStored(after, before)
  return {
    destination: { ...destination, warnings: [...destination.warnings, ...relabelled, ...warnings] },
    from,
    atRisk,
    change: isNeeded ? { uid: metadata.uid, ...backedUp, before, after } : undefined,
  }
}

async function planTransfer(
  { kube, atRisk: policy }: RepairPlanner,
  candidate: RepairCandidate,
  original: ManagedFieldsEntry[],
  target: string,
  manifests: NextAndPrevious,
): Promise<Transfer> {
  const { metadata } = candidate
  const lastApplied = parseLastApplied(metadata)
  // Fields that an earlier repair kept are handed over as soon as a manifest sets them.
  const stillKept = (entry: ManagedFieldsEntry): FieldSet =>
    isTemporaryOwner(entry) ? atRiskFields(ownedFields(entry), new FieldSet(), manifests) : new FieldSet()
  const sourcesIn = (entries: ManagedFieldsEntry[]): ManagedFieldsEntry[] => {
    const clientSide = clientSideEntries({ ...metadata, managedFields: entries })
    return entries.filter(
      (entry) =>
        clientSide.includes(entry) ||
        // A hot-fix by kubectl takes last-applied from Argo CD, whose other fields must still become prunable.
        ((candidate.withOwnUpdates || target === ARGO_CD_MANAGER) && isUpdateBy(entry, target)) ||
        (candidate.withKubectlApplies && isApplyBy(entry, KUBECTL)) ||
        (isTemporaryOwner(entry) && !stillKept(entry).equals(ownedFields(entry))),
    )
  }
  const tracked = lastApplied ? await readInitialOwnership(kube, candidate, original, lastApplied) : original
  const entries = await readAlignedEntries(kube, candidate, {
    entries: tracked,
    sources: sourcesIn(tracked),
    target,
  })
  const sources = sourcesIn(entries)

  const foreign = sources.filter((entry) => !isTemporaryOwner(entry) && !isSameTool(entry.manager, target))
  const ownedByOthers = FieldSet.union(entries.filter((entry) => !foreign.includes(entry)).map(ownedFields))
  const deliberate: FieldSet[] = []
  for (const source of foreign) {
    const fields = atRiskFields(ownedFields(source), ownedByOthers, manifests)
    // Last-applied describes only the entry that wrote it. For any other, the server has to say which fields are
    // defaults.
    deliberate.push(
      lastApplied && ownsLastApplied(source)
        ? fields.filter((path) => setsField(lastApplied, path))
        : fields.minus(await readDefaultedFields(kube, candidate, source.apiVersion, fields)),
    )
  }
  const atRisk = FieldSet.union(deliberate)

  const kept = FieldSet.union([...sources.map(stillKept), ...(policy === 'prune' ? [] : [atRisk])])
  const { entries: handedOver, stranded } = handOver(entries, sources, target, kept)
  return {
    entries: handedOver,
    from: [...new Set(sources.filter((source) => !stranded.includes(source)).map(({ manager }) => manager))],
    atRisk: formatFieldSet(atRisk),
    warnings: stranded.map(
      ({ manager, apiVersion }) =>
        `${manager} keeps the fields that it set through ${apiVersion}, as they differ in the version that ${target} uses. Changing them will conflict.`,
    ),
  }
}

/** Parses the last-applied annotation, and returns undefined if it is absent or is not a manifest. */
function parseLastApplied(metadata: LiveMetadata): unknown {
  try {
    const manifest: unknown = JSON.parse(lastAppliedOf(metadata) ?? '')
    return isRecord(manifest) && 'kind' in manifest ? manifest : undefined
  } catch {
    return undefined
  }
}
