import type { LiveObject, ObjectId } from '../../objects/object.ts'
import { nodesAt, textsAt } from '../../objects/value-at.ts'
import { hasPods, mountsIn, podTemplateOf } from '../../objects/workload.ts'

const SOURCES: Record<string, string[]> = {
  ConfigMap: ['configMap.name', 'projected.sources.configMap.name'],
  Secret: ['secret.secretName', 'projected.sources.secret.name'],
}

/** Whether the kubelet brings one of these ConfigMaps or Secrets to a workload's running Pods. It updates no `subPath`. */
export function reloadsAny(workload: LiveObject, rewritten: ObjectId[]): boolean {
  const nearby = rewritten.filter(({ namespace }) => namespace === workload.metadata.namespace)
  if (nearby.length === 0 || !hasPods(workload)) return false
  const { spec } = podTemplateOf(workload) ?? {}
  return nodesAt(spec, 'volumes')
    .filter((volume) =>
      mountsIn(spec, volume.name).some(({ subPath, subPathExpr }) => !subPath && !subPathExpr),
    )
    .some((volume) =>
      nearby.some(({ kind, name }) => SOURCES[kind]?.some((path) => textsAt(volume, path).includes(name))),
    )
}
