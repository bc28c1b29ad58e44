import { isRecord, type LiveObject } from '../../../objects/object.ts'
import { textAt } from '../../../objects/value-at.ts'
import { gunzipWhole } from '../../../util/gzip.ts'
import { parseApiPath } from '../../kube/resource.ts'

/**
 * The Secret or ConfigMap that the server has last shown to Helm, which reads each object just before it writes it. The
 * gate judges that write by this copy, and so needs no read of its own. The write is then bound to the copy's version.
 */
export class LastRead {
  #last: { path: string; body: Buffer; isCompressed: boolean } | undefined

  static isKept(path: string): boolean {
    const { apiVersion, plural = '', name, subresource } = parseApiPath(path) ?? {}
    return apiVersion === 'v1' && ['secrets', 'configmaps'].includes(plural) && Boolean(name) && !subresource
  }

  keep(path: string, body: Buffer, encoding: string | undefined): void {
    this.#last = { path, body, isCompressed: encoding === 'gzip' }
  }

  /** Returns the object at this path, and the patch in a form that the server refuses if that has changed since. */
  bind(path: string, patch: unknown): { live: LiveObject; body: Buffer } | undefined {
    if (this.#last?.path !== path || !isRecord(patch) || textAt(patch, ['metadata', 'resourceVersion']))
      return undefined
    const { body, isCompressed } = this.#last
    this.#last = undefined
    const live = tryParseJson(isCompressed ? gunzipWhole(body) : body) as LiveObject | undefined
    if (live?.kind !== 'Secret' && live?.kind !== 'ConfigMap') return undefined
    const metadata = { ...(patch.metadata as object), resourceVersion: live.metadata.resourceVersion }
    return { live, body: Buffer.from(JSON.stringify({ ...patch, metadata })) }
  }
}

/** Parses a body, or returns undefined if it is not JSON. Helm sends its own records as protobuf. */
export function tryParseJson(body: Buffer | undefined): unknown {
  try {
    return JSON.parse(String(body))
  } catch {
    return undefined
  }
}
