import { types } from 'node:util'
import validRange from 'semver/ranges/valid.js'
import { z } from 'zod'
import { didYouMean } from '../../util/text.ts'
import { REMEDY_NAMES } from '../model/finding.ts'
import { RULE_IDS } from '../rules/catalogue.ts'
import type { Step, Upgrade } from './define.ts'

const callback = <T>(): z.ZodType<T> =>
  z
    .custom<T>((value) => typeof value === 'function', 'expected a function')
    // Calling a generator runs none of its body, so the step would pass as done.
    .refine(
      (value) => !types.isGeneratorFunction(value),
      'expected a function, not a generator: remove the *',
    )

const ruleSchema = z.string().refine((rule) => RULE_IDS.includes(rule), {
  error: ({ input }) => `there is no such rule.${didYouMean(String(input), RULE_IDS)}`,
})
const name = z.string().min(1)
const findingSchema = z.strictObject({
  rule: ruleSchema,
  kind: name.optional(),
  namespace: name.optional(),
  name: name.optional(),
})
const HOLDS_DATA =
  /^(crds?|customresourcedefinitions?|pvc?s?|persistentvolume(claim)?s?|ns|namespaces?)(\.apiextensions.*)?$/i

/** A remedy that acts on an object, in a module or in shipstep.yaml. */
export const actionSchema = z
  .strictObject({ do: z.enum(REMEDY_NAMES), kind: name, namespace: name.optional(), name })
  .refine(
    (it) => !(it.do === 'recreate' && HOLDS_DATA.test(it.kind)),
    'a CRD, PVC, PV or Namespace is never recreated, as its data would go with it',
  )
const remedySchema = z.discriminatedUnion('do', [
  actionSchema,
  findingSchema.extend({ do: z.literal('accept') }),
])

// The schema is strict, so that a misspelt `when` cannot turn into a step that always runs.
const stepsSchema = z
  .array(
    z.strictObject({
      id: z
        .string()
        .regex(/^[\w.-]{1,100}$/, 'expected up to 100 letters, digits, dashes, dots or underscores'),
      run: callback<Step['run']>(),
      undo: callback<Step['run']>().optional(),
      clears: z.array(findingSchema).optional(),
      previewable: z.boolean().optional(),
      when: callback<NonNullable<Step['when']>>().optional(),
      application: z.string().min(1).optional(),
      permissions: z
        .array(
          z.strictObject({
            verbs: z.array(z.string()),
            kinds: z.array(z.string()),
            namespace: z.string().optional(),
          }),
        )
        .optional(),
    }),
  )
  .superRefine((steps, context) => {
    for (const { id } of steps.filter((step) => steps.find(({ id }) => id === step.id) !== step))
      context.addIssue({ code: 'custom', message: `two steps have the id "${id}"` })
  })
  .optional()

const upgradeSchema = z.strictObject({
  version: z.string(),
  description: z.string(),
  requires: name
    .refine((range) => validRange(range) !== null, 'expected a semver range, such as >=6.2.0')
    .optional(),
  verify: z.boolean().optional(),
  remedies: z.array(remedySchema).optional(),
  pre: stepsSchema,
  post: stepsSchema,
})

/** A module's default export as an upgrade, or what is wrong with it. */
export function validateUpgrade(exported: unknown, version: string): Upgrade | string {
  if (exported === undefined) return 'It has no default export'
  const { data, error } = upgradeSchema.safeParse(exported)
  if (error)
    return error.issues
      .map(({ path, message }) => `${z.core.toDotPath(path) || 'default export'}: ${message}`)
      .join('; ')
  return data.version === version ? data : `It says version "${data.version}", but its name says ${version}`
}
