import { isSecret, SECRETS } from '../objects/kinds.ts'
import type { Unit } from '../plan/diff/unit.ts'
import type { Plan } from '../plan/plan.ts'
import type { Session } from '../state/session.ts'

/** A random password is another in the sync than in the plan. helmfile prints a chart's notes only after this. */
export async function noteGeneratedSecrets(
  { kube, secrets }: Session,
  plan: Plan,
  unit: Unit,
): Promise<void> {
  const written = [...plan.changes, ...plan.hooks].filter(
    ({ id, action, desired }) => isSecret(id) && action !== 'none' && desired?.unit === unit,
  )
  // Helm's work is done, and an interrupt or a refusal here must not make a failure of it.
  const reads = await Promise.allSettled(written.map(({ id }) => kube.get(SECRETS, id)))
  secrets.addFrom(reads.map((read) => (read.status === 'fulfilled' ? read.value : undefined)))
}
