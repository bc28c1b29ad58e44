import { types } from 'node:util'
import { z } from 'zod'
import type { Step, Upgrade } from './define.ts'

const callback = <T>(): z.ZodType<T> =>
  z
    .custom<T>((value) => typeof value === 'function', 'expected a function')
    // Calling one runs none of its body, so the step would pass for done.
    .refine(
      (value) => !types.isGeneratorFunction(value),
      'expected a function, not a generator: remove the *',
    )

// Strict, so that a misspelt `when` cannot turn into a step that always runs.
const stepsSchema = z
  .array(
    z.strictObject({
      id: z
        .string()
        .regex(/^[\w.-]{1,100}$/, 'expected up to 100 letters, digits, dashes, dots or underscores'),
      run: callback<Step['run']>(),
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
