import { type EventType, type LoadOptions, load, loadAll, type State, YAMLException } from 'js-yaml'
import { type DocumentPath, type DocumentText, ManifestSyntaxError } from './documents.ts'
import { asGoYamlReadsIt, refuseJsonEscapes } from './go-yaml.ts'
import { MAX_ALIAS_GROWTH, MAX_DEPTH, TOO_DEEP, TOO_MANY_ALIASES } from './limits.ts'
import { FLOAT_TAG, KUBECTL_SCHEMA, MERGE_TAG } from './schema.ts'

// This file uses js-yaml. The `yaml` package is several times slower on large CRDs, reads all of an over-nested file
// before refusing it, and rejects under-indented lists and strings that Helm and kubectl take.

/** A value and where it was written. In a map's children, each key is followed by its value. */
export interface YamlNode {
  value: unknown
  /** The line within the document, counted from 0. */
  line: number
  role: 'key' | 'merge' | 'value'
  children: YamlNode[]
}

export const UNRENDERED = 'It looks like a template. Render it first, and check the result.'

/** Common mistakes and their advice, for when the parser's own message would not explain them. */
const LIKELY_CAUSES: [RegExp, string][] = [
  [/^[ \t]*\{\{/m, UNRENDERED],
  [/^(?: *|[ -]*[\w./"]+:)\u00A0/m, 'It has a no-break space where a space belongs. Replace it.'],
  [/^```/m, 'It has a Markdown code fence. Delete that line.'],
  [/^[ \t]*\/\//m, 'Neither has // comments. Delete them.'],
]

const COLON = /[ \t]*:/y

/** Parses one document. Aliases stay shared, and integers beyond 2^53 are bigints. */
export function parseYaml({ text, isJson }: DocumentText): YamlNode | undefined {
  let start = 0
  const stream = emptyNode(0)
  const open = [stream]
  const options: LoadOptions & { maxDepth: number; maxTotalMergeKeys: number } = {
    schema: KUBECTL_SCHEMA,
    json: true, // A repeated key is no error: the last one wins.
    maxDepth: 2 * MAX_DEPTH,
    maxTotalMergeKeys: MAX_ALIAS_GROWTH / 8,
    listener(event: EventType, state: State) {
      if (event === 'open') open.push(emptyNode(state.line))
      else {
        if (!isJson) refuseJsonEscapes(state, start)
        closeNode(open.pop() ?? stream, open.at(-1) ?? stream, state)
      }
      start = state.position
    },
  }
  try {
    loadAll(isJson ? text : asGoYamlReadsIt(text), null, options)
  } catch (error) {
    throw error instanceof YAMLException
      ? new ManifestSyntaxError(describeSyntaxError(error, text), error.mark.line)
      : error
  }
  const [root, second] = stream.children.filter(({ value }) => value !== null)
  if (!second) return root
  throw new ManifestSyntaxError(
    'kubectl would not see the document that starts here. Put "---" before it, alone on a line that ends in LF or CRLF.',
    lineAt(second, []),
  )
}

/** The line of a field, or of the nearest field above it that was written out. */
export function lineAt(node: YamlNode, path: DocumentPath): number {
  const [step, ...rest] = path
  if (step === undefined) return node.children[0]?.line ?? node.line
  if (typeof step === 'number') return node.children[step] ? lineAt(node.children[step], rest) : node.line
  const index = node.children.findLastIndex(({ role, value }) => role === 'key' && String(value) === step)
  const [key, value] = [node.children[index], node.children[index + 1]]
  if (!key || !value) return node.line
  return rest.length === 0 ? key.line : lineAt(value, rest)
}

function emptyNode(line: number): YamlNode {
  return { value: null, line, role: 'value', children: [] }
}

function closeNode(node: YamlNode, parent: YamlNode, state: State & { tag?: string | null }): void {
  node.value = state.result
  const [first] = node.children
  // js-yaml reports a node twice when it first tries it as the key of a map.
  if (node.children.length === 1 && first && first.value === node.value) node.children = first.children
  else if (node.children.some(({ role }) => role === 'merge')) mergeInWrittenOrder(node)

  COLON.lastIndex = state.position
  const followsKey = (parent.children.at(-1)?.role ?? 'value') !== 'value'
  if (!followsKey && state.kind === 'scalar' && COLON.test(state.input)) {
    node.role = state.tag === MERGE_TAG ? 'merge' : 'key'
    // kubectl refuses a null key, and respells a long float key in single precision.
    if (node.value === null || (state.tag === FLOAT_TAG && !/^[\d.]{1,6}$/.test(String(node.value)))) {
      throw new ManifestSyntaxError('This key is read as null or as a number. Put it in quotes.', node.line)
    }
    if (/[,}]/.test(state.input.charAt(COLON.lastIndex))) {
      throw new ManifestSyntaxError(
        'kubectl reads this colon as part of the key. Put a space after it.',
        node.line,
      )
    }
  }
  parent.children.push(node)
}

/** For kubectl, unlike the YAML specification, `<<` overwrites the keys that were written before it. */
function mergeInWrittenOrder({ value: map, children }: YamlNode): void {
  for (const [index, { role, value: key }] of children.entries()) {
    if (role === 'value') continue
    const value = children[index + 1]?.value
    const sources = role === 'merge' ? [value].flat().reverse() : [{ [String(key)]: value }]
    for (const source of sources) Object.defineProperties(map, Object.getOwnPropertyDescriptors(source))
  }
}

function describeSyntaxError({ reason }: YAMLException, text: string): string {
  if (reason.includes('maxDepth')) return TOO_DEEP
  if (reason.includes('maxTotalMergeKeys')) return TOO_MANY_ALIASES
  // Cut the parser's message where it starts to quote the document, which may be a Secret.
  const [cause] = reason.split(/ "| !<|: /)
  const advice = LIKELY_CAUSES.find(([sign]) => sign.test(text))?.[1] ?? 'Fix this line or the one before it.'
  return `It is not valid YAML or JSON: ${cause}. ${advice}`
}

/**
 * Parses YAML, and returns undefined if it is invalid. Use it only where another program refuses that text, or a
 * default is safe.
 */
export function tryParseYaml(text = ''): unknown {
  try {
    return load(text, { json: true })
  } catch {
    return undefined
  }
}
