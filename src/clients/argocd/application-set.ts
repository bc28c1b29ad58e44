import { yamlIn } from '../../objects/manifests/plain-yaml.ts'
import { isRecord, type Manifest } from '../../objects/object.ts'
import { listAt, textAt, valueAt } from '../../objects/value-at.ts'

const PARAMETER = /\{\{-?\s*\.?([\w.]+)\s*-?\}\}/g
const CONDITION =
  /\{\{-?\s*if \.([\w.]+)\s*-?\}\}(.*?)(?:\{\{-?\s*else\s*-?\}\}(.*?))?\{\{-?\s*end\s*-?\}\}/gs

/**
 * The Applications that an ApplicationSet makes: one for each element of its list generators, or else its template.
 * Of Go's templates it knows parameters and `if` on a parameter. All else stays as it is written.
 */
export function generatedBy(set: Manifest): unknown[] {
  const elements = listAt(set, ['spec', 'generators']).flatMap((generator) =>
    listAt(generator, ['list', 'elements']),
  )
  return (elements.length > 0 ? elements : [undefined]).map((element) => {
    const fill = (text: string): string => (element === undefined ? text : filled(text, element))
    const template = JSON.parse(
      JSON.stringify(valueAt(set, ['spec', 'template']) ?? {}),
      (_, value: unknown) => (typeof value === 'string' ? fill(value) : value),
    )
    // A patch with more of Go's templates in it is no YAML yet. Without it, objects are judged as client-side, which is stricter.
    return patched(template, yamlIn(fill(textAt(set, ['spec', 'templatePatch']) ?? '')))
  })
}

function filled(text: string, element: unknown): string {
  const parameter = (name: string): unknown => valueAt(element, name.split('.'))
  return text
    .replace(CONDITION, (_, name: string, then: string, otherwise = '') =>
      parameter(name) ? then : otherwise,
    )
    .replace(PARAMETER, (written, name: string) => String(parameter(name) ?? written))
}

function patched(base: unknown, patch: unknown): unknown {
  if (!isRecord(base) || !isRecord(patch)) return patch === undefined ? base : patch
  return {
    ...base,
    ...Object.fromEntries(Object.entries(patch).map(([key, value]) => [key, patched(base[key], value)])),
  }
}
