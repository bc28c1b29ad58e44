import { tryParseYaml } from '../../objects/manifests/yaml.ts'
import { applyMergePatch } from '../../objects/merge.ts'
import type { Manifest } from '../../objects/object.ts'
import { listAt, textAt, valueAt } from '../../objects/value-at.ts'

const PARAMETER = /\{\{-?\s*\.?([\w.]+)\s*-?\}\}/g
const CONDITION =
  /\{\{-?\s*if \.([\w.]+)\s*-?\}\}(.*?)(?:\{\{-?\s*else\s*-?\}\}(.*?))?\{\{-?\s*end\s*-?\}\}/gs

/**
 * Returns the Applications that an ApplicationSet generates: one for each element of its list generators, or else its
 * bare template. Of Go templates, only parameters and `if` on a parameter are evaluated.
 */
export function generateApplications(set: Manifest): unknown[] {
  const elements = listAt(set, ['spec', 'generators']).flatMap((generator) =>
    listAt(generator, ['list', 'elements']),
  )
  return (elements.length > 0 ? elements : [undefined]).map((element) => {
    const fill = (text: string): string => (element === undefined ? text : fillTemplate(text, element))
    const template = JSON.parse(
      JSON.stringify(valueAt(set, ['spec', 'template']) ?? {}),
      (_, value: unknown) => (typeof value === 'string' ? fill(value) : value),
    )
    // A patch with other Go template actions is not valid YAML, and is ignored. Objects are then judged as applied
    // client-side, which is stricter.
    const patch = tryParseYaml(fill(textAt(set, ['spec', 'templatePatch']) ?? ''))
    return patch === undefined ? template : applyMergePatch(template, patch)
  })
}

function fillTemplate(text: string, element: unknown): string {
  const parameter = (name: string): unknown => valueAt(element, name.split('.'))
  return text
    .replace(CONDITION, (_, name: string, then: string, otherwise = '') =>
      parameter(name) ? then : otherwise,
    )
    .replace(PARAMETER, (written, name: string) => String(parameter(name) ?? written))
}
