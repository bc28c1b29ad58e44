import { parseCrd } from '../objects/crd.ts'
import { keyOf, type LiveObject, type Manifest } from '../objects/object.ts'
import { lostProperties } from '../objects/schema.ts'
import type { Secrets } from '../objects/secrets/secrets.ts'
import type { Cluster } from './cluster.ts'
import { changeSetOf } from './diff/change-set.ts'
import { schemaChangeOf } from './diff/crd-usage.ts'
import { isNewToItsUnit, readLivePairs } from './diff/pair.ts'
import { type Change, type CrdUsage, changeBetween, withDoubt } from './model/change.ts'
import { type DesiredObject, type DesiredState, objectsOf } from './model/unit.ts'
import { isRelease } from './sources/helm/release.ts'
import { estimateRefusal } from './sources/manifests/estimate.ts'
import { type Bundle, unitsFromBundles } from './sources/manifests/source.ts'

/**
 * A stand-in for the cluster that uses older manifests as its objects, and shipstep's own tables for the server's
 * refusals.
 */
export function offlineCluster(older: Bundle[], secrets: Secrets): Cluster {
  const existingIn = ({ discovery }: DesiredState): Map<string, DesiredObject> =>
    new Map(
      objectsOf({ units: unitsFromBundles(discovery, older) })
        .filter(staysInCluster)
        .map((it) => [keyOf(it.id), it]),
    )
  return {
    secrets,
    kubectl: ['kubectl'],
    pair(loaded) {
      const existing = existingIn(loaded)
      return readLivePairs(
        loaded,
        async (_, id) => existing.get(keyOf(id))?.manifest as LiveObject | undefined,
      )
    },
    async predict(loaded, paired) {
      const existing = existingIn(loaded)
      const changes = paired.map((change) => predictOffline(change, existing.get(keyOf(change.id))))
      return { ...changeSetOf(loaded, changes), preview: 'offline' }
    },
    confirmDrift: async (suspects) => suspects,
    follow: async (_, changeSet) => changeSet,
    async answer() {},
  }
}

function staysInCluster({ origin, manifest, unit }: DesiredObject): boolean {
  const policy = manifest.metadata.annotations?.['helm.sh/hook-delete-policy'] ?? ''
  return origin !== 'hook' || (isRelease(unit) && !policy.includes('succeeded'))
}

function predictOffline(change: Change, old: DesiredObject | undefined): Change {
  const { before, desired, removal } = change
  if (!before || !old) return desired ? { ...change, ...changeBetween(undefined, desired.manifest) } : change
  if (!desired) return change
  const { refusal, doubt } = estimateRefusal(before, desired)
  const owner = old.origin === 'template' ? old.unit : undefined
  return {
    ...change,
    ...changeBetween(before, desired.manifest),
    refusal,
    prediction: withDoubt(change.prediction, doubt),
    usage: schemaLosses(before, desired.manifest),
    foreignOwner:
      isRelease(desired.unit) && isNewToItsUnit(change)
        ? { owner, isStillWanted: owner !== undefined && !removal }
        : undefined,
  }
}

function schemaLosses(old: Manifest, next: Manifest): CrdUsage | undefined {
  const [had, has] = [parseCrd(old), parseCrd(next)]
  const reading = had && has && schemaChangeOf(had, has)
  return (
    reading && {
      lostProperties: [...new Set(reading.nextSchemas.flatMap((it) => lostProperties(reading.schema, it)))],
    }
  )
}
