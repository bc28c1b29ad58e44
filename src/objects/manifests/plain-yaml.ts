import { load } from 'js-yaml'

/** Undefined for text that is no YAML. For where another program will refuse that text, or a default is safe. */
export function yamlIn(text = ''): unknown {
  try {
    return load(text, { json: true })
  } catch {
    return undefined
  }
}
