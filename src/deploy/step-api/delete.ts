import type { Session } from '../../state/session.ts'
import { TimedOutError } from '../../util/errors.ts'
import { poll } from '../../util/time.ts'
import { formatDuration } from '../../util/units.ts'
import { type CallTarget, describeTarget } from './call-target.ts'

/** Whether there was anything to delete. */
export async function deleteObject(
  { kube, log, signal }: Session,
  target: CallTarget,
  { orphan, wait }: { orphan?: boolean; wait?: boolean },
): Promise<boolean> {
  const { resource, address, timeoutMs, writes } = target
  const uid = wait ? (await writes.read(resource, address))?.metadata.uid : undefined
  let existed = false
  await writes.write(resource, address, async () => {
    existed = await kube.delete(resource, address, { orphan, dryRun: writes.dryRun })
    return undefined
  })
  if (!uid || writes.dryRun) return existed

  log.info(`Waiting for ${describeTarget(target)} to be deleted`)
  // Its controller may create another of the same name at once.
  const isGone = async (): Promise<boolean> => (await kube.getMetadata(resource, address))?.uid !== uid
  if (await poll(isGone, { timeoutMs, signal: signal() })) return existed
  throw new TimedOutError(
    `${describeTarget(target)} was still there after ${formatDuration(timeoutMs)}`,
    'Look at its finalizers, and run this again.',
  )
}
