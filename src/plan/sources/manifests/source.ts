import { Discovery } from '../../../clients/kube/discovery.ts'
import { clusterScopeTest } from '../../../objects/cluster-scope.ts'
import { SHORT_NAMES } from '../../../objects/kinds.ts'
import {
  groupOf,
  type Manifest,
  type NamespacedName,
  namespacedName,
  versionOf,
} from '../../../objects/object.ts'
import { type UnitDraft, unitsFromDrafts } from '../../diff/placement.ts'
import type { Rendered, Unit } from '../../model/unit.ts'
import { releaseDraft } from '../helm/release.ts'
import type { ReleaseSettings } from '../helm/settings.ts'
import type { Source } from '../source.ts'

/** Manifests that are already rendered: one release of a helmfile, or those that some other tool applies in one way. */
export interface Bundle extends NamespacedName {
  objects: Rendered[]
  appliedBy: { helm: ReleaseSettings } | Pick<Unit, 'applier' | 'mayBeProvided'>
}

/** A source of manifests that are already rendered. Without `discovery`, every kind that they use counts as served. */
export function manifestsSource(
  bundles: Bundle[],
  {
    older = [],
    discovery = assumedDiscovery([...older, ...bundles]),
  }: { older?: Bundle[]; discovery?: Discovery },
): Source {
  return {
    records: [],
    load: async () => ({ discovery, units: unitsFromBundles(discovery, bundles, older) }),
  }
}

/**
 * Turns bundles into units, whose previous manifests come from `older`. A release that only `older` has is left alone,
 * as helmfile leaves it.
 */
export function unitsFromBundles(discovery: Discovery, bundles: Bundle[], older: Bundle[] = []): Unit[] {
  const drafts = bundles.map(({ name, namespace, objects, appliedBy }): UnitDraft => {
    const old = older.find((it) => namespacedName(it) === namespacedName({ name, namespace }))
    const from = (origin: Rendered['origin']): Manifest[] =>
      old?.objects.filter((it) => it.origin === origin).map(({ manifest }) => manifest) ?? []
    const draft = {
      name,
      namespace,
      action: old ? ('upgrade' as const) : ('install' as const),
      objects,
      previous: from('template'),
      previousCrds: from('crds'),
      previousHooks: from('hook'),
    }
    if ('applier' in appliedBy)
      return { ...draft, ...appliedBy, kind: 'manifests', needs: [], createsNamespace: false }
    const { helm: settings } = appliedBy
    const action = settings.isUninstallAskedFor ? 'uninstall' : draft.action
    return releaseDraft({ ...draft, action, settings, history: undefined })
  })
  return unitsFromDrafts(discovery, drafts)
}

function assumedDiscovery(bundles: Bundle[]): Discovery {
  const manifests = bundles.flatMap(({ objects }) => objects.map(({ manifest }) => manifest))
  const isClusterScoped = clusterScopeTest(manifests)
  const kinds = new Map(manifests.map((manifest) => [`${manifest.apiVersion} ${manifest.kind}`, manifest]))
  const items = [...kinds.values()].map((manifest) => {
    const { apiVersion, kind } = manifest
    const scope = isClusterScoped(manifest) ? ('Cluster' as const) : ('Namespaced' as const)
    const shortNames = [`${kind.toLowerCase()}s`, SHORT_NAMES[kind] ?? '']
    const resources = [{ resource: kind.toLowerCase(), shortNames, responseKind: { kind }, scope }]
    return {
      metadata: { name: groupOf(apiVersion) },
      versions: [{ version: versionOf(apiVersion), resources }],
    }
  })
  return new Discovery([{ kind: 'APIGroupDiscoveryList', items }])
}
