import { type Document, isMap, isNode, isScalar, LineCounter, parseAllDocuments } from 'yaml'
import { z } from 'zod'
import { errorMessage, ShipstepError } from '../../util/errors.ts'
import { didYouMean } from '../../util/text.ts'
import { REMEDY_NAMES } from '../model/finding.ts'
import { RULE_IDS } from '../rules/catalogue.ts'
import { PROJECT_FILE } from '../rules/wording.ts'
import { actionSchema } from './validate.ts'

const word = z.string().min(1)
const environments = z
  .array(word)
  .min(1)
  .optional()
  .describe('The helmfile environments in which it applies. By default, all.')
const remedySchema = z.discriminatedUnion('do', [
  actionSchema.safeExtend({ environments }),
  z.strictObject({
    do: z.literal('accept'),
    rule: z.enum(RULE_IDS),
    kind: word,
    namespace: word.optional(),
    name: word,
    environments,
  }),
])

const MAX_CHECKS = 50
const checkSchema = z.strictObject({
  name: z.string().regex(/^.{1,63}$/, '`name` has to be one line of 1 to 63 characters'),
  run: z
    .array(z.string().regex(/^[^\0]*$/, 'an argument cannot hold a zero byte'))
    .min(1)
    .describe('The program and its arguments. No shell reads them.'),
  timeout: z
    .string()
    .regex(/^([1-9]\d{0,3}[sm]|[1-9]h)+$/, '`timeout` has to be a duration with its unit, such as 30s or 5m')
    .max(8, '`timeout` is too long')
    .optional()
    .describe('The time limit of one attempt. The default is 2m.'),
  environments,
})

/** The schema of shipstep.yaml, from which shipstep.schema.json is generated. */
export const projectFileSchema = z
  .strictObject({
    remedies: z.array(remedySchema).nullish().describe('Built-in fixes for findings, each for one object.'),
    checks: z
      .array(checkSchema)
      .max(MAX_CHECKS, `there are more than ${MAX_CHECKS} checks`)
      .superRefine(refuseNamesakes)
      .nullish()
      .describe('Commands that have to succeed once the workloads are healthy.'),
  })
  .meta({ title: PROJECT_FILE })

export interface ProjectFile {
  remedies: z.infer<typeof remedySchema>[]
  checks: z.infer<typeof checkSchema>[]
}

const SECTIONS: Record<string, { entry: string; keys: string[]; shape: string }> = {
  remedies: {
    entry: 'remedy',
    keys: ['do', 'kind', 'namespace', 'name', 'environments', 'rule'],
    shape:
      'It has a list `remedies`, with entries such as `- {do: keep, kind: pvc, namespace: shop, name: data}`.',
  },
  checks: {
    entry: 'check',
    keys: Object.keys(checkSchema.shape),
    shape:
      'It has a list `checks`, with entries such as `- {name: shop, run: [helm, test, shop]}`. No shell reads `run`, so each word is an item.',
  },
}
const FILE_SHAPE = 'It has the lists `remedies` and `checks`.'

const TYPE_NAMES: Record<string, string> = { array: 'a list', object: 'a map' }

export function parseProjectFile(text: string, file: string): ProjectFile {
  const lineCounter = new LineCounter()
  const fault = (offset: number, cause: string, hint: string): ShipstepError =>
    new ShipstepError(`${file}, line ${lineCounter.linePos(offset).line}: ${cause}`, hint)
  // Parse every scalar as a string, since a name may look like a number or like `no`.
  const options = {
    lineCounter,
    schema: 'failsafe',
    customTags: ['null' as const],
    merge: true,
    prettyErrors: false,
  }
  const documents = parseAllDocuments(text, options)
  const [problem] = documents.flatMap(({ errors, warnings }) => [...errors, ...warnings])
  if (problem) throw fault(problem.pos[0], problem.message, 'Fix its YAML.')
  const [document, second] = documents.filter(
    ({ contents }) => !isScalar(contents) || contents.value !== null,
  )
  if (second) throw fault(second.range[0], 'a second YAML document begins', 'Put everything in one document.')
  if (!document) return { remedies: [], checks: [] }

  let content: unknown
  try {
    content = document.toJS()
  } catch (error) {
    throw fault(Math.max(0, text.search(/(?<=[\s[{,])\*/)), errorMessage(error), 'Fix its aliases.')
  }
  const { data, error } = projectFileSchema.safeParse(content)
  if (!error) return { remedies: data.remedies ?? [], checks: data.checks ?? [] }
  // Report an unknown key first, since a misspelt key also leaves the right one missing.
  const issue = error.issues.find(({ code }) => code === 'unrecognized_keys') ?? error.issues[0]
  const path = [
    ...(issue?.path ?? []),
    ...(issue?.code === 'unrecognized_keys' ? issue.keys.slice(0, 1) : []),
  ]
  const { shape = FILE_SHAPE } = SECTIONS[String(path[0])] ?? {}
  throw fault(offsetOf(document, path), issue ? describeIssue(issue, content) : error.message, shape)
}

/** A check is known by its name, so two may share one only in different environments. */
function refuseNamesakes(checks: z.infer<typeof checkSchema>[], context: z.RefinementCtx): void {
  for (const [index, { name, environments }] of checks.entries()) {
    const overlaps = (other: string[] | undefined): boolean =>
      !other || !environments || other.some((it) => environments.includes(it))
    if (checks.slice(0, index).some((it) => it.name === name && overlaps(it.environments)))
      context.addIssue({ code: 'custom', path: [index, 'name'], message: `two checks have the name ${name}` })
  }
}

function describeIssue(issue: z.core.$ZodIssue, content: unknown): string {
  const key = String(issue.path.at(-1) ?? '')
  const given = issue.path.reduce<unknown>(
    (value, step) => (value as Record<PropertyKey, unknown>)?.[step],
    content,
  )
  if (issue.code === 'unrecognized_keys') return describeUnknownKey(issue)
  if (['custom', 'invalid_format', 'too_big'].includes(issue.code)) return issue.message
  const subject = subjectOf(issue.path)
  if (given === undefined) return `this ${SECTIONS[String(issue.path[0])]?.entry} lacks ${subject}`
  if (given === null || given === '' || issue.code === 'too_small') return `${subject} is empty`
  const choices = { do: [...REMEDY_NAMES, 'accept'], rule: RULE_IDS }[key]
  if (choices && typeof given === 'string')
    return `there is no ${key === 'do' ? 'remedy' : 'rule'} "${given}".${didYouMean(given, choices)}`
  const expected = issue.code === 'invalid_type' ? issue.expected : 'string'
  return `${subject} has to be ${TYPE_NAMES[expected] ?? 'one word'}`
}

function describeUnknownKey({ keys: [unknown = ''], path }: z.core.$ZodIssueUnrecognizedKeys): string {
  if (unknown === 'rule' && path[0] === 'remedies') return 'only `do: accept` takes a rule'
  const known = SECTIONS[String(path[0])]?.keys ?? Object.keys(SECTIONS)
  return `there is no key "${unknown}".${didYouMean(unknown, known)}`
}

function subjectOf(path: PropertyKey[]): string {
  if (path.length === 0) return 'the file'
  const key = String(path.at(-1))
  return /^\d/.test(key) ? 'this entry' : `\`${key}\``
}

/** Returns the position of the key at this path in the text, or else that of its nearest ancestor. */
function offsetOf(document: Document, path: PropertyKey[]): number {
  const parent = document.getIn(path.slice(0, -1), true)
  const key =
    isMap(parent) && parent.items.find((it) => isScalar(it.key) && it.key.value === path.at(-1))?.key
  const node = key || document.getIn(path, true)
  if (isNode(node) && node.range) return node.range[0]
  return path.length > 0 ? offsetOf(document, path.slice(0, -1)) : 0
}
