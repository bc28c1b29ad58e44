import type { KubeClient } from '../clients/kube/client.ts'
import type { Discovery } from '../clients/kube/discovery.ts'
import { readFirstPage } from '../clients/kube/pages.ts'
import { kindKeyOf, type LiveObject, type ObjectId } from '../objects/object.ts'
import { cached } from '../util/lazy.ts'
import type { Health } from './health.ts'
import { hasStatus } from './kinds/conditions.ts'
import type { Assessment } from './snapshot.ts'

const SAMPLES = 50

const UNSEEN: Health = {
  status: 'unknown',
  summary: 'it has no status, although others of its kind have one. Check that its operator watches it',
  cause: 'unseen',
}

/** Marks the new custom resources that no controller seems to have seen. That is a guess, so it only warns. */
export function withUnseen(
  kube: KubeClient,
  discovery: Discovery,
  assessments: Assessment[],
): Promise<Assessment[]> {
  const kinds = new Map<string, Promise<boolean>>()
  const marked = assessments.map(async (it) => {
    if (it.health.cause !== 'no-status' || it.before) return it
    const isUsual = await cached(kinds, kindKeyOf(it.id), () => readHasAnyStatus(kube, discovery, it.id))
    return isUsual ? { ...it, health: UNSEEN } : it
  })
  return Promise.all(marked)
}

/** Looks in the object's own namespace first, since the user may not be allowed any other. A failed read only costs the warning. */
async function readHasAnyStatus(kube: KubeClient, discovery: Discovery, id: ObjectId): Promise<boolean> {
  const [resource] = discovery.versionsOf(id)
  for (const namespace of new Set([id.namespace, ''])) {
    const [page] = await Promise.allSettled([
      resource && readFirstPage<LiveObject>(kube, resource, { namespace }, SAMPLES),
    ])
    if (page.status === 'fulfilled' && page.value?.items.some(hasStatus)) return true
  }
  return false
}
