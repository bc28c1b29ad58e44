import { z } from 'zod'
import type { Application } from '../../../clients/argocd/application.ts'
import { NotFollowed } from './not-followed.ts'

// No argument of a command can hold a NUL.
const text = z.string().regex(/^[^\0]*$/, 'it has a NUL character')
const optional = <T extends z.ZodType>(schema: T) => schema.nullish().transform((it) => it ?? undefined)
const [word, flag] = [optional(text), optional(z.boolean())]

const helmSchema = z.strictObject({
  releaseName: word,
  namespace: word,
  valueFiles: optional(z.array(text)),
  ignoreMissingValueFiles: flag,
  values: optional(z.string()),
  valuesObject: optional(z.record(z.string(), z.unknown())),
  parameters: optional(z.array(z.strictObject({ name: text, value: word, forceString: flag }))),
  fileParameters: optional(z.array(z.strictObject({ name: text, path: text }))),
  kubeVersion: word,
  apiVersions: optional(z.array(text)),
  skipCrds: flag,
  skipTests: flag,
  skipSchemaValidation: flag,
  passCredentials: flag,
  version: word,
})
// Strict, since a field that shipstep does not know may change the render, or be a typing error that Argo CD drops.
const sourceSchema = z.strictObject({
  repoURL: text,
  targetRevision: word,
  path: word,
  chart: word,
  ref: word,
  name: word,
  helm: optional(helmSchema),
  directory: optional(
    z.strictObject({ recurse: flag, include: word, exclude: word, jsonnet: z.unknown().optional() }),
  ),
  kustomize: z.unknown().optional(),
  plugin: z.unknown().optional(),
})
const texts = optional(z.array(text))
const specSchema = z.object({
  project: word,
  destination: z.object({ server: word, name: word, namespace: word }),
  syncPolicy: optional(
    z.object({ automated: optional(z.record(z.string(), z.boolean().nullable())), syncOptions: texts }),
  ),
  ignoreDifferences: optional(
    z.array(
      z.object({
        group: word,
        kind: word,
        name: word,
        namespace: word,
        jsonPointers: texts,
        jqPathExpressions: texts,
        managedFieldsManagers: texts,
      }),
    ),
  ),
})

export type SourceSpec = z.infer<typeof sourceSchema>
export type HelmSpec = Partial<z.infer<typeof helmSchema>>

/** Validates an Application's spec, apart from its sources. A file, or a CRD without a schema, can hold anything. */
export function validateApplication(application: Application): Application {
  return {
    ...application,
    spec: { ...application.spec, ...parseOrNotFollowed(specSchema, application.spec, 'spec') },
  }
}

export function parseSources({
  source,
  sources,
}: Pick<Application['spec'], 'source' | 'sources'>): SourceSpec[] {
  return sources?.length
    ? parseOrNotFollowed(z.array(sourceSchema), sources, 'spec.sources')
    : [parseSource(source, 'spec.source')]
}

export function parseSource(source: unknown, place: string): SourceSpec {
  return parseOrNotFollowed(sourceSchema, source, place)
}

function parseOrNotFollowed<T>(schema: z.ZodType<T>, value: unknown, place: string): T {
  const { data, error } = schema.safeParse(value)
  if (!error) return data
  const [issue] = error.issues
  throw new NotFollowed(
    `its ${[place, ...(issue?.path ?? [])].join('.')} is not understood (${issue?.message})`,
    'If that is a mistake, correct it. A version or a value that looks like a number needs quotes.',
  )
}
