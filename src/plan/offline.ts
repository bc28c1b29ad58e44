import { ownSyncOptions } from '../argocd/apply-mode.ts'
import type { Change } from '../changes/change.ts'
import { changeBetween } from '../changes/change.ts'
import type { Difference } from '../changes/compare.ts'
import type { CrdUsage } from '../changes/crd-usage.ts'
import { readingOf } from '../changes/crd-usage.ts'
import { immutableChanges } from '../changes/immutable.ts'
import { isNewToItsUnit, pairWithLive } from '../changes/pair.ts'
import type { DesiredObject, DesiredState, Rendered } from '../changes/unit.ts'
import { objectsOf } from '../changes/unit.ts'
import { formatPath, overlaps, pathOf } from '../fields/field-path.ts'
import { Discovery } from '../kube/discovery.ts'
import type { Resource } from '../kube/resource.ts'
import { clusterScopeTest } from '../objects/cluster-scope.ts'
import { definitionIn } from '../objects/crd.ts'
import type { LiveObject, Manifest, NamespacedName, ObjectId } from '../objects/object.ts'
import { groupOf, keyOf, labelOf, versionOf } from '../objects/object.ts'
import { lostProperties } from '../objects/schema.ts'
import { valueAt } from '../objects/value-at.ts'
import type { ReleaseDraft } from '../releases/release.ts'
import { releasesFrom, settingsOf } from '../releases/release.ts'
import type { ReleaseSettings } from '../releases/settings.ts'
import { PLAIN_SETTINGS } from '../releases/settings.ts'
import type { ChangeSet } from '../rules/change-set.ts'
import { changeSetOf } from '../rules/change-set.ts'

// A forecast with no cluster: the older manifests stand in for the live objects.

/** A release of a helmfile, or all the manifests that some other tool applies. */
export interface Bundle extends NamespacedName {
  objects: Rendered[]
  settings?: Partial<ReleaseSettings>
}

/** A release that only `older` has is left alone, as helmfile leaves it. */
export function targetBetween(discovery: Discovery, older: Bundle[], newer: Bundle[]): DesiredState {
  const units = releasesFrom(
    discovery,
    newer.map(({ name, namespace, objects, settings }): ReleaseDraft => {
      const old = older.find((it) => labelOf(it) === labelOf({ name, namespace }))
      const from = (origin: Rendered['origin']): Manifest[] =>
        old?.objects.filter((it) => it.origin === origin).map(({ manifest }) => manifest) ?? []
      return {
        name,
        namespace,
        action: settings?.isUninstallAskedFor ? 'uninstall' : old ? 'upgrade' : 'install',
        history: undefined,
        objects,
        previous: from('template'),
        previousCrds: from('crds'),
        previousHooks: from('hook'),
        settings: { ...PLAIN_SETTINGS, runsHooks: settings !== undefined, ...settings },
      }
    }),
  )
  return { discovery, units }
}

export async function offlineForecast(
  older: Bundle[],
  newer: Bundle[],
  applier: 'helm' | 'other',
): Promise<ChangeSet> {
  const discovery = discoveryOf(
    [...older, ...newer].flatMap(({ objects }) => objects.map(({ manifest }) => manifest)),
  )
  const existing = objectsOf(targetBetween(discovery, [], older)).filter(
    ({ origin, manifest }) =>
      origin !== 'hook' ||
      (applier === 'helm' &&
        !/succeeded/.test(manifest.metadata.annotations?.['helm.sh/hook-delete-policy'] ?? '')),
  )
  const byKey = new Map(existing.map((object) => [keyOf(object.id), object]))
  const read = async (_: Resource, id: ObjectId): Promise<LiveObject | undefined> =>
    byKey.get(keyOf(id))?.manifest as LiveObject | undefined
  const target = targetBetween(discovery, older, newer)
  const changes = (await pairWithLive(target, read, 1)).map((change) =>
    judged(change, byKey.get(keyOf(change.id)), applier),
  )
  return { ...changeSetOf(target, changes), isOffline: true }
}

function judged(change: Change, old: DesiredObject | undefined, applier: 'helm' | 'other'): Change {
  const { before, desired, drop } = change
  if (!before || !old) return desired ? { ...change, ...changeBetween(undefined, desired.manifest) } : change
  if (!desired)
    return drop && applier === 'other'
      ? { ...change, drop: { ...drop, isKept: isNeverPruned(before) } }
      : change
  const owner = old.origin === 'template' ? old.unit : undefined
  return {
    ...change,
    ...changeBetween(before, desired.manifest),
    ...refusalOf(before, desired, applier),
    usage: schemaLosses(before, desired.manifest),
    foreignOwner: isNewToItsUnit(change) ? { owner, isStillWanted: owner !== undefined && !drop } : undefined,
  }
}

/** With an uncertainty, only the cluster could say whether the server will refuse. */
function refusalOf(
  old: Manifest,
  { manifest: next, unit }: DesiredObject,
  applier: 'helm' | 'other',
): Pick<Change, 'refusal' | 'uncertainty'> {
  const [had, has] = [definitionIn(old), definitionIn(next)]
  const dropped = had?.versions.filter(({ name }) => !has?.versions.some((it) => it.name === name)) ?? []
  if (dropped.length > 0)
    return {
      refusal: { reason: 'stored-version', message: dropped.map(({ name }) => name).join(', ') },
      uncertainty: dropped.some(({ storage }) => storage)
        ? undefined
        : 'it may never have been the storage version',
    }
  if (isReplacedByForce(next)) return {}

  const { fields, isCertain } = immutableChanges(old, next)
  if (fields.length > 0)
    return {
      refusal: {
        reason: 'immutable',
        message: '',
        fields,
        atFault: fields.map(({ path }) => formatPath(path).slice(1)),
      },
      uncertainty: isCertain ? doubtAbout(old, fields, applier) : 'the server may have chosen the same value',
    }
  const strategy = (manifest: Manifest, key: string): unknown => valueAt(manifest, ['spec', 'strategy', key])
  const keepsDefault =
    settingsOf(unit).serverSide && next.kind === 'Deployment' && !strategy(old, 'rollingUpdate')
  if (!keepsDefault || strategy(next, 'type') !== 'Recreate' || strategy(old, 'type') === 'Recreate')
    return {}
  return {
    refusal: {
      reason: 'leftover',
      message: 'the strategy Recreate rules it out',
      atFault: ['spec.strategy.rollingUpdate'],
      holders: [],
    },
    uncertainty: 'it depends on who owns that field',
  }
}

function doubtAbout(old: Manifest, fields: Difference[], applier: 'helm' | 'other'): string | undefined {
  if (valueAt(old, ['spec', 'ttlSecondsAfterFinished']) !== undefined) return 'the Job may be gone by then'
  if (applier !== 'helm') return undefined
  // With no cluster, every render is revision 1, and `lookup` finds nothing.
  if (/(^|\D)0*1(\D|$)/.test(old.metadata.name)) return "its name may come from the release's revision"
  return old.kind === 'Secret' && fields.every(({ path }) => overlaps(path, pathOf('data')))
    ? 'its data may come from `lookup`'
    : undefined
}

function schemaLosses(old: Manifest, next: Manifest): CrdUsage | undefined {
  const [had, has] = [definitionIn(old), definitionIn(next)]
  const reading = had && has && readingOf(had, has)
  return (
    reading && {
      lostProperties: [...new Set(reading.nextSchemas.flatMap((it) => lostProperties(reading.schema, it)))],
    }
  )
}

function hasOption(
  { metadata: { annotations = {}, labels = {} } }: Manifest,
  argoCd: string,
  [key, value]: [string, string],
): boolean {
  const flux = `kustomize.toolkit.fluxcd.io/${key}`
  return (
    ownSyncOptions(annotations).includes(argoCd) ||
    (annotations[flux] ?? labels[flux])?.toLowerCase() === value
  )
}

function isNeverPruned(manifest: Manifest): boolean {
  return hasOption(manifest, 'Prune=false', ['prune', 'disabled'])
}

function isReplacedByForce(manifest: Manifest): boolean {
  return hasOption(manifest, 'Force=true', ['force', 'enabled'])
}

/** As if a server had every kind and version that these manifests use. */
function discoveryOf(manifests: Manifest[]): Discovery {
  const isClusterScoped = clusterScopeTest(manifests)
  const kinds = new Map(manifests.map((manifest) => [`${manifest.apiVersion} ${manifest.kind}`, manifest]))
  const items = [...kinds.values()].map((manifest) => {
    const { apiVersion, kind } = manifest
    const scope = isClusterScoped(manifest) ? ('Cluster' as const) : ('Namespaced' as const)
    const resources = [{ resource: kind.toLowerCase(), responseKind: { kind }, scope }]
    return {
      metadata: { name: groupOf(apiVersion) },
      versions: [{ version: versionOf(apiVersion), resources }],
    }
  })
  return new Discovery([{ kind: 'APIGroupDiscoveryList', items }])
}
