import { ShipstepError } from '../../errors.ts'
import { ApiError } from '../../kube/api-error.ts'
import type { KubeClient } from '../../kube/client.ts'
import type { Discovery } from '../../kube/discovery.ts'
import type { Resource } from '../../kube/resource.ts'
import type { Manifest } from '../../objects/object.ts'
import { isBuiltIn, nameOf } from '../../objects/object.ts'
import type { Finding } from '../../rules/finding.ts'
import type { Subject } from '../../rules/manifest/support/subject.ts'

// The answer depends on the address and port ranges of the real cluster.
const OUT_OF_RANGE = /failed to allocate IP|provided port is not in the valid range/

/** A client-side apply creates what is absent. Unlike a server-side one, that takes a repeated list key. */
export async function dryRun(
  kube: KubeClient,
  resource: Resource,
  manifest: Manifest,
  { mode }: Subject,
  options: { manager: string; force: boolean },
): Promise<unknown> {
  return mode === 'server-side' || (await kube.getMetadata(resource, manifest.metadata))
    ? kube.apply(resource, manifest, { ...options, dryRun: true })
    : kube.tryCreating(resource, manifest, 'Strict')
}

export async function judged(
  subject: Subject,
  discovery: Discovery,
  server: 'sandbox' | 'live',
  send: (subject: Subject, resource: Resource, manifest: Manifest) => Promise<unknown>,
): Promise<Finding[]> {
  const { id, manifest } = subject
  const resource = discovery.find(manifest)
  if (!resource) {
    return server === 'live' || isBuiltIn(id.group) || discovery.versionsOf(id).length > 0
      ? [rejected(subject, `The API server does not serve ${manifest.kind} in ${manifest.apiVersion}`)]
      : [
          unjudged(
            subject,
            'The API server cannot judge it without its CRD',
            'Add the CRD to the paths that you check.',
          ),
        ]
  }
  const { namespace = 'default', ...rest } = manifest.metadata
  try {
    await send(subject, resource, {
      ...manifest,
      metadata: resource.namespaced ? { ...rest, namespace } : rest,
    })
    return []
  } catch (error) {
    if (!(error instanceof ApiError)) throw error
    const { status, message } = error
    if (status === 409)
      return [
        {
          ...rejected(subject, message),
          rule: 'apply-conflict',
          fix: 'Give the manifest the live value, or apply it with --force-conflicts.',
        },
      ]
    if (status === 404 || (server === 'sandbox' && (status === 403 || OUT_OF_RANGE.test(message))))
      return [
        unjudged(
          subject,
          `It depends on what else the cluster will have: ${message}`,
          'No action is needed if it will have that.',
        ),
      ]
    if (status < 500 || error.isSchemaMismatch)
      return [rejected(subject, `The API server rejects it: ${message}`)]
    throw new ShipstepError(`${nameOf(id)}: ${message}`, 'Fix the cause, and run the check again.')
  }
}

function rejected({ id, source: { file, line } }: Subject, message: string): Finding {
  return {
    rule: 'invalid-object',
    severity: 'error',
    object: id,
    file,
    line,
    message,
    fix: 'Fix the manifest.',
  }
}

export function unjudged(subject: Subject, message: string, fix: string): Finding {
  return { ...rejected(subject, message), rule: 'not-previewed', severity: 'warning', fix }
}
