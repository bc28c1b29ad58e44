import { createReadStream } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import type { KubeClient } from '../../clients/kube/client.ts'
import { listAll } from '../../clients/kube/pages.ts'
import { parseCrd, storageVersion } from '../../objects/crd.ts'
import { CRDS, EVENTS, isBuiltIn } from '../../objects/kinds.ts'
import type { LiveObject } from '../../objects/object.ts'
import { textAt, valueAt } from '../../objects/value-at.ts'
import { hasRuleFor } from '../../objects/webhook.ts'
import { listWebhooks } from '../../plan/diff/admission.ts'
import { AUDIT_LOG } from '../sandbox/isolation.ts'
import type { Sandbox } from '../sandbox/sandbox.ts'
import type { Observations } from './verdict.ts'

interface AuditedWrite {
  operation: string
  group: string
  version: string
  resource: string
  hasFailed: boolean
}

const OPERATIONS: Record<string, string[]> = {
  create: ['CREATE'],
  update: ['UPDATE'],
  patch: ['CREATE', 'UPDATE'],
  delete: ['DELETE'],
}

/** Reads from the sandbox's audit log and Events what the run needed and could not have there. */
export async function observeSandbox({
  kube,
  folder,
  copy,
  gaps,
  hasControllers,
}: Sandbox): Promise<Omit<Observations, 'failures' | 'withheld' | 'uncompared'>> {
  const writes = await readWrites(join(folder, AUDIT_LOG))
  const refusals = await listAll<LiveObject>(kube, EVENTS, { fieldSelector: 'reason=FailedCreate' })
  return {
    gaps,
    hasControllers,
    aggregated: copy?.aggregated ?? [],
    conversions: await readNeededConversions(kube, writes),
    skippedWebhooks: await readMatchingWebhooks(kube, writes),
    refusedPods: [
      ...new Map(
        refusals.map((event) => [textAt(event, ['involvedObject', 'uid']), textAt(event, ['message']) ?? '']),
      ).values(),
    ]
      // Ignore a Pod that came a moment before its ServiceAccount, since its controller tries again.
      .filter((message) => !message.includes('serviceaccount "default" not found'))
      .slice(0, 5),
  }
}

async function readWrites(file: string): Promise<AuditedWrite[]> {
  const writes = new Map<string, AuditedWrite>()
  for await (const line of createInterface(createReadStream(file))) {
    const event: unknown = JSON.parse(line)
    const [group = '', version = '', resource = ''] = ['apiGroup', 'apiVersion', 'resource'].map((key) =>
      textAt(event, ['objectRef', key]),
    )
    const hasFailed = Number(valueAt(event, ['responseStatus', 'code'])) >= 500
    for (const operation of OPERATIONS[textAt(event, ['verb']) ?? ''] ?? []) {
      const write = { operation, group, version, resource, hasFailed }
      writes.set(JSON.stringify(write), write)
    }
  }
  return [...writes.values()]
}

async function readNeededConversions(kube: KubeClient, writes: AuditedWrite[]): Promise<string[]> {
  const needed = new Set<string>()
  for (const { group, version, resource, hasFailed } of writes.filter((write) => !isBuiltIn(write.group))) {
    const name = `${resource}.${group}`
    const definition = parseCrd(await kube.get(CRDS, { name }))
    if (definition?.convertsByWebhook && (hasFailed || version !== storageVersion(definition)))
      needed.add(name)
  }
  return [...needed]
}

/** Names the webhooks whose rules match a write. Their selectors are ignored, so the list may be too long. */
async function readMatchingWebhooks(kube: KubeClient, writes: AuditedWrite[]): Promise<string[]> {
  const webhooks = await listWebhooks(kube, await kube.discover())
  const names = new Set(
    webhooks.filter((it) => writes.some((write) => hasRuleFor(it, write))).map(({ name }) => name),
  )
  return [...names].sort()
}
