import { isDeepStrictEqual } from 'node:util'
import { hasStatus } from '../clients/kube/api-error.ts'
import type { KubeClient } from '../clients/kube/client.ts'
import { objectPath } from '../clients/kube/resource.ts'
import { ANNOTATION_PATHS, normalizeEntries, withFields } from '../objects/fields/entries.ts'
import { locateField, setsField } from '../objects/fields/field-path.ts'
import { type FieldPath, FieldSet, isListItem } from '../objects/fields/field-set.ts'
import { pickTargetEntry } from '../objects/fields/hand-over.ts'
import {
  BEFORE_FIRST_APPLY,
  isUpdateBy,
  KUBECTL_CLIENT_SIDE,
  ownedFields,
  ownsLastApplied,
  SHIPSTEP_MANAGER,
} from '../objects/fields/managers.ts'
import type { LiveObject, ManagedFieldsEntry } from '../objects/object.ts'
import type { RepairCandidate } from './selection.ts'

// Reads and dry runs for the rare objects whose metadata does not tell enough for a repair.

/**
 * Returns the managedFields that an object without any would get at its first apply. The server puts all fields in one
 * entry, from which this splits those that last-applied sets.
 */
export async function readInitialOwnership(
  kube: KubeClient,
  { resource, metadata: { name, namespace } }: RepairCandidate,
  entries: ManagedFieldsEntry[],
  lastApplied: unknown,
): Promise<ManagedFieldsEntry[]> {
  const empty = { apiVersion: resource.apiVersion, kind: resource.kind, metadata: { name, namespace } }
  const tracked =
    entries.length > 0
      ? entries
      : (await kube.apply(resource, empty, { manager: SHIPSTEP_MANAGER, dryRun: true })).metadata
          .managedFields
  const split = (entry: ManagedFieldsEntry): ManagedFieldsEntry[] => {
    if (!isUpdateBy(entry, BEFORE_FIRST_APPLY) || !ownsLastApplied(entry)) return [entry]
    const applied = ownedFields(entry).filter((path) => setsField(lastApplied, path))
    const rest = ownedFields(entry).minus(applied).minus(ANNOTATION_PATHS)
    return [withFields({ ...entry, manager: KUBECTL_CLIENT_SIDE }, applied), withFields(entry, rest)]
  }
  return normalizeEntries((tracked ?? []).flatMap(split))
}

/** Relabels sources to the API version of the entry that they will join, where all their fields exist in it. */
export async function readAlignedEntries(
  kube: KubeClient,
  candidate: RepairCandidate,
  {
    entries,
    sources,
    target,
  }: { entries: ManagedFieldsEntry[]; sources: ManagedFieldsEntry[]; target: string },
): Promise<ManagedFieldsEntry[]> {
  const apiVersion = pickTargetEntry(entries, sources, target)?.apiVersion
  if (!apiVersion || sources.every((source) => source.apiVersion === apiVersion)) return entries
  const object = await readInVersion(kube, candidate, apiVersion)
  const fits = (entry: ManagedFieldsEntry): boolean =>
    ownedFields(entry).paths.every((path) => locateField(object, path))
  return normalizeEntries(
    entries.map((entry) => (sources.includes(entry) && fits(entry) ? { ...entry, apiVersion } : entry)),
  )
}

/** Finds the fields that are server defaults, by removing each in a dry run and seeing whether it comes back. */
export async function readDefaultedFields(
  kube: KubeClient,
  candidate: RepairCandidate,
  apiVersion: string,
  fields: FieldSet,
): Promise<FieldSet> {
  const suspects = fields.paths.filter(
    (path) => !isListItem(path) && !/^f:(metadata|data|binaryData)$/.test(path[0] ?? ''),
  )
  if (suspects.length === 0) return new FieldSet()
  const object = await readInVersion(kube, candidate, apiVersion)
  const comesBack = async (path: FieldPath): Promise<boolean> => {
    const found = locateField(object, path)
    if (!found) return false
    try {
      const removal = [{ op: 'remove', path: found.pointer }]
      const result = await kube.dryRunPatch(
        { ...candidate.resource, apiVersion },
        candidate.metadata,
        removal,
      )
      return isDeepStrictEqual(locateField(result, path)?.value, found.value)
    } catch (error) {
      // A field whose removal the server or a policy refuses is not a default.
      if (hasStatus(error, 400, 403, 422)) return false
      throw error
    }
  }
  const defaults: FieldPath[] = []
  for (const path of suspects) if (await comesBack(path)) defaults.push(path)
  return new FieldSet(defaults)
}

function readInVersion(
  kube: KubeClient,
  { resource, metadata }: RepairCandidate,
  apiVersion: string,
): Promise<LiveObject> {
  return kube.request({ method: 'GET', path: objectPath({ ...resource, apiVersion }, metadata) })
}
