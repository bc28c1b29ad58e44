import { descriptionBytes } from '../../../../objects/fields/annotation-size.ts'
import { isCrd } from '../../../../objects/kinds.ts'
import { idOf } from '../../../../objects/object.ts'
import { bytes } from './rule.ts'
import type { Subject } from './subject.ts'

export function whatTakesTheSpace({ manifest, largestFields }: Subject): string {
  const fields = largestFields.map((field) => `${field.path} (${bytes(field.bytes)})`)
  const prose = isCrd(idOf(manifest)) ? descriptionBytes(manifest.spec) : 0
  return `Largest: ${fields.join(', ')}.${prose > 0 ? ` Descriptions take ${bytes(prose)}.` : ''}`
}
