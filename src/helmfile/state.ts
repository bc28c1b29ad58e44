import { parseAllDocuments } from 'yaml'
import { z } from 'zod'
import { ShipstepError } from '../errors.ts'
import { type Flag, parseFlags } from './flags.ts'

/** One state file, as far as it bears on a sync. */
export interface StateFile {
  path: string
  helmBinary: string
  /** It is part of a helmfile that has `helmfiles:`, so it may not work by itself. */
  isNested: boolean
  /** `helmDefaults.syncArgs`, which `--sync-args` replaces. */
  syncArgs: string[]
  /** `helmDefaults.args`, which helmfile puts last, where they beat every other flag. */
  args: string[]
}

export interface Release {
  name: string
  namespace: string
  /** '' where the helmfile leaves it to the context. */
  declaredNamespace: string
  file: StateFile
  /** False if the sync uninstalls it. */
  installed: boolean
  context: string | undefined
  /** Every flag that Helm will get for it, but for shipstep's own, in helmfile's order. */
  flags: Flag[]
  /** Hooks or other releases run first, and may create things that no chart shows. */
  hasPrerequisites: boolean
}

const SETTING_FLAGS = {
  atomic: '--atomic',
  rollbackOnFailure: '--rollback-on-failure',
  force: '--force',
  forceConflicts: '--force-conflicts',
  recreatePods: '--recreate-pods',
  createNamespace: '--create-namespace',
  takeOwnership: '--take-ownership',
  skipCRDs: '--skip-crds',
  serverSide: '--server-side',
}

const hooksSchema = z.array(z.object({ events: z.array(z.string()).nullish() })).nullish()
const stateSchema = z.object({
  filepath: z.string(),
  helmBinary: z.string().default('helm'),
  kubeContext: z.string().optional(),
  namespace: z.string().optional(),
  helmfiles: z.array(z.unknown()).nullish(),
  hooks: hooksSchema,
  environments: z.record(z.string(), z.object({ kubeContext: z.string().optional() }).nullable()).nullish(),
  helmDefaults: z
    .looseObject({
      kubeContext: z.string().optional(),
      args: z.array(z.string()).optional(),
      syncArgs: z.array(z.string()).optional(),
    })
    .default({}),
  releases: z
    .array(
      z.looseObject({
        name: z.string(),
        namespace: z.string().optional(),
        kubeContext: z.string().optional(),
        installed: z.boolean().optional(),
        needs: z.array(z.string()).nullish(),
        hooks: hooksSchema,
      }),
    )
    .default([]),
})
const listSchema = z.array(z.object({ name: z.string(), namespace: z.string(), enabled: z.boolean() }))

interface Surroundings {
  environment: string
  defaultNamespace: string
  userFlags: Flag[]
}

/** The releases of `helmfile build`, less those whose condition `helmfile list` shows to be off. */
export function parseReleases(
  build: string,
  list: string,
  { environment, defaultNamespace, userFlags }: Surroundings,
): Release[] {
  const { states, listed } = parseOutput(build, list)
  const isNested = states.some(({ helmfiles }) => helmfiles?.length)
  return states.flatMap((state) => {
    const { syncArgs = [], args = [], ...defaults } = state.helmDefaults
    const file = { path: state.filepath, helmBinary: state.helmBinary, isNested, syncArgs, args }
    return state.releases.flatMap((release): Release[] => {
      const declaredNamespace = state.namespace ?? release.namespace ?? ''
      const namesakes = listed.filter(
        ({ name, namespace }) => name === release.name && namespace === declaredNamespace,
      )
      if (namesakes.length > 0 && !namesakes.some(({ enabled }) => enabled)) return []
      const settings: Record<string, unknown> = { createNamespace: true, ...defaults, ...release }
      const fromSettings = Object.entries(SETTING_FLAGS)
        .filter(([setting]) => settings[setting])
        .map(([setting, name]) => ({ name, value: String(settings[setting]) }))
      const hooks = [...(state.hooks ?? []), ...(release.hooks ?? [])]
      return [
        {
          name: release.name,
          namespace: declaredNamespace || defaultNamespace,
          declaredNamespace,
          file,
          installed: release.installed ?? true,
          context:
            state.kubeContext ??
            release.kubeContext ??
            defaults.kubeContext ??
            state.environments?.[environment]?.kubeContext,
          flags: [...fromSettings, ...parseFlags(syncArgs).flags, ...userFlags, ...parseFlags(args).flags],
          hasPrerequisites:
            Boolean(release.needs?.length) || hooks.some(({ events }) => events?.includes('presync')),
        },
      ]
    })
  })
}

function parseOutput(
  build: string,
  list: string,
): { states: z.infer<typeof stateSchema>[]; listed: z.infer<typeof listSchema> } {
  try {
    const documents = parseAllDocuments(build, { logLevel: 'silent' }).map((document) =>
      document.toJS({ maxAliasCount: -1 }),
    )
    return {
      states: z.array(stateSchema).parse(documents.filter(Boolean)),
      listed: listSchema.parse(JSON.parse(list || '[]')),
    }
  } catch {
    // The parsers' messages would quote the output, which holds the environment's secrets in clear.
    throw new ShipstepError(
      'The output of `helmfile build` or `helmfile list` cannot be read',
      'shipstep is tested with helmfile 1.5.',
    )
  }
}

export function labelOf({ namespace, name }: Release): string {
  return `${namespace}/${name}`
}
