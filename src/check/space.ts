import { descriptionBytes, largestFields } from '../fields/annotation-size.ts'
import type { Manifest } from '../fields/object.ts'
import { bytes } from './rule.ts'
import { isCrd } from './scope.ts'

export function whatTakesTheSpace(manifest: Manifest): string {
  const fields = largestFields(manifest).map((field) => `${field.path} (${bytes(field.bytes)})`)
  const prose = isCrd(manifest) ? descriptionBytes(manifest.spec) : 0
  return `Largest: ${fields.join(', ')}.${prose > 0 ? ` Descriptions take ${bytes(prose)}.` : ''}`
}
