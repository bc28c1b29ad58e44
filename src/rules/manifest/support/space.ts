import { descriptionBytes } from '../../../fields/annotation-size.ts'
import { isCrd } from '../../../objects/cluster-scope.ts'
import { bytes } from './rule.ts'
import type { Subject } from './subject.ts'

export function whatTakesTheSpace({ manifest, largestFields }: Subject): string {
  const fields = largestFields.map((field) => `${field.path} (${bytes(field.bytes)})`)
  const prose = isCrd(manifest) ? descriptionBytes(manifest.spec) : 0
  return `Largest: ${fields.join(', ')}.${prose > 0 ? ` Descriptions take ${bytes(prose)}.` : ''}`
}
