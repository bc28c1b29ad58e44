import { CLAIMS } from '../../../objects/kinds.ts'
import { keyOf, type Manifest, type ObjectId, objectId } from '../../../objects/object.ts'
import { ordinalsOf } from '../../../objects/storage.ts'
import { nodesAt, textAt } from '../../../objects/value-at.ts'
import { mountsIn, podTemplateOf } from '../../../objects/workload.ts'

/** A volume that a workload's containers mount. */
export interface Mount {
  /** The key of its claim, or '' if it has none. */
  key: string
  volume: string
  paths: unknown[]
  /** For a claim template, this is the claim of the first Pod, which stands for all. */
  claim?: ObjectId
  /** The claim template's spec, if the claim comes from one. */
  template?: unknown
  /** The volume lasts only as long as its Pod. */
  scratch?: 'an emptyDir' | 'an ephemeral volume'
}

export function mountsOf(workload: Manifest | undefined): Mount[] {
  const spec = podTemplateOf(workload)?.spec
  if (!workload || !spec) return []
  const { name, namespace = '' } = workload.metadata
  const mount = (volume = '', claimName?: string): Mount => {
    const claim = claimName ? objectId(CLAIMS, namespace, claimName) : undefined
    const paths = mountsIn(spec, volume).map((it) => it.mountPath ?? it.devicePath)
    return { key: claim ? keyOf(claim) : '', volume, paths, claim }
  }
  const ofTemplates = nodesAt(workload, 'spec.volumeClaimTemplates').map((it) => {
    const volume = textAt(it, ['metadata', 'name'])
    return { ...mount(volume, `${volume}-${name}-${ordinalsOf(workload)[0] ?? 0}`), template: it.spec ?? {} }
  })
  const ofVolumes = nodesAt(spec, 'volumes')
    .filter((it) => !ofTemplates.some(({ volume }) => volume === it.name))
    .map(
      (it): Mount => ({
        ...mount(textAt(it, ['name']), textAt(it, ['persistentVolumeClaim', 'claimName'])),
        scratch: it.emptyDir ? 'an emptyDir' : it.ephemeral ? 'an ephemeral volume' : undefined,
      }),
    )
  return [...ofTemplates, ...ofVolumes].filter(({ paths }) => paths.length > 0)
}

export function takesPlaceOf(old: Mount, fresh: Mount): boolean {
  return old.volume === fresh.volume || old.paths.some((path) => fresh.paths.includes(path))
}
