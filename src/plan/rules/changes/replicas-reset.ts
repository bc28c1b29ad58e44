import { fieldPath } from '../../../objects/fields/field-path.ts'
import { ownedFields } from '../../../objects/fields/managers.ts'
import { isKind, LONG_RUNNING_KINDS } from '../../../objects/kinds.ts'
import type { Manifest } from '../../../objects/object.ts'
import { valueAt } from '../../../objects/value-at.ts'
import { replicasOf } from '../../../objects/workload.ts'
import { shellCommand } from '../../../util/text.ts'
import { isServerSide } from '../../model/unit.ts'
import { type ChangeRule, eachChange } from '../rule.ts'

export const replicasReset: ChangeRule = {
  id: 'replicas-reset',
  check: eachChange(({ id, before, after, desired, prediction }, _, { kubectl }) => {
    const isStated = (manifest: Manifest): boolean =>
      typeof valueAt(manifest, ['spec', 'replicas']) === 'number'
    if (!isKind(id, ...LONG_RUNNING_KINDS) || !before || !after || !desired || isStated(desired.manifest))
      return undefined
    const [from, to] = [replicasOf(before), replicasOf(after)]
    const isHeld = before.metadata.managedFields?.some(
      (entry) =>
        entry.manager !== desired.unit.applier.manager &&
        ownedFields(entry).has(fieldPath('spec', 'replicas')),
    )
    // Without a dry run, the manifests alone do not show that an apply leaves what another manager owns.
    if (to >= from || (prediction.basis !== 'exact' && isHeld && isServerSide(desired))) return undefined
    const { apiVersion, kind } = before
    const holding = {
      apiVersion,
      kind,
      metadata: { name: id.name, namespace: id.namespace },
      spec: { replicas: from },
    }
    const handOver = `${shellCommand(['echo', JSON.stringify(holding)])} | ${shellCommand([...kubectl, 'apply', '--server-side', '--field-manager=replicas', '--filename=-'])}`
    return {
      severity: 'warning',
      message: `Its replicas fall from ${from} to ${to}, because its manifest drops the field, and not because it asks for that`,
      fix: isServerSide(desired)
        ? `Have the chart state ${from} for this upgrade, or first give the field a second owner:\n${handOver}`
        : `Have the chart state ${from} for this upgrade, or drop the field at a time when ${to} is enough until an autoscaler reacts.`,
    }
  }),
}
