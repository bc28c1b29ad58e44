import { isSecret } from '../../../objects/kinds.ts'
import { isRecord } from '../../../objects/object.ts'
import { formatBytes } from '../../../util/text.ts'
import { editFix, jqPath } from './support/fixes.ts'
import type { AppliedManifest, ManifestRule } from './support/rule.ts'

const DATA_LIMIT = 1024 ** 2

interface Entry {
  field: string
  key: string
  size: number
}

export const dataTooLarge: ManifestRule = {
  id: 'data-too-large',
  check(subject) {
    const entries = storedEntries(subject)
    const total = entries.reduce((sum, { size }) => sum + size, 0)
    if (total <= DATA_LIMIT) return []
    const { field, key, size } = entries.reduce((a, b) => (b.size > a.size ? b : a))
    const path = jqPath([field, key])
    const advice =
      size > DATA_LIMIT
        ? 'Compress that value, or move it to a volume or an image and delete it here.'
        : `Move that key to a second ${subject.id.kind}, then delete it here.`
    return [
      {
        severity: 'error',
        message: `Its values take ${formatBytes(total)}, ${formatBytes(total - DATA_LIMIT)} over the 1 MiB that a ${subject.id.kind} holds under any kind of apply. The largest is ${path} (${formatBytes(size)}).`,
        fix: editFix(subject, advice, `del(${path})`),
        at: [field, key],
      },
    ]
  },
}

/**
 * Measures the values as the server does: decoded, without their keys, and with `stringData` replacing the same key in
 * `data`.
 */
function storedEntries({ id, manifest }: AppliedManifest): Entry[] {
  const read = (field: string, encoding: BufferEncoding): Entry[] =>
    Object.entries(isRecord(manifest[field]) ? manifest[field] : {}).map(([key, value]) => {
      return { field, key, size: typeof value === 'string' ? Buffer.from(value, encoding).length : 0 }
    })
  if (id.group === '' && id.kind === 'ConfigMap')
    return [...read('data', 'utf8'), ...read('binaryData', 'base64')]
  if (!isSecret(id)) return []
  const entries = [...read('data', 'base64'), ...read('stringData', 'utf8')]
  return [...new Map(entries.map((entry) => [entry.key, entry])).values()]
}
