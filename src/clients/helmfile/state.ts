import { basename } from 'node:path'
import { parseAllDocuments } from 'yaml'
import { z } from 'zod'
import { isRecord, type NamespacedName, namespacedName } from '../../objects/object.ts'
import { textAt, valueAt } from '../../objects/value-at.ts'
import { ShipstepError } from '../../util/errors.ts'
import { type HelmFlag, parseHelmfileArgs } from '../helm/flags.ts'

/** The settings of one helmfile state file that affect a sync. */
export interface StateFile {
  path: string
  helmBinary: string

  /** `helmDefaults.syncArgs`, which `--sync-args` replaces. */
  syncArgs: string[]
  /** `helmDefaults.args`, which helmfile puts last, where they beat every other flag. */
  args: string[]
  /** `helmDefaults.templateArgs`, which helmfile 1.7 gives to every render, but not to the upgrade. */
  templateArgs: string[]
}

export interface DeclaredRelease extends NamespacedName {
  /** The namespace as the helmfile has it, or '' if it leaves that to the context. */
  declaredNamespace: string
  file: StateFile
  chart: string
  /** False if the release has `installed: false`, so that the sync uninstalls it. */
  installed: boolean
  /** False if the release's condition is off. helmfile then syncs it only as another release's need. */
  isEnabled: boolean
  context: string | undefined
  /** Every flag that Helm will get for the release, except shipstep's own, in helmfile's order. */
  flags: HelmFlag[]
  /** `--verify` and `--keyring`, which helmfile gives to the upgrade but not to the diff. */
  signatureFlags: HelmFlag[]
  /** The release's needs as helmfile spells them: `name`, `namespace/name` or `context/namespace/name`. */
  needs: string[]
  /** The helmfile hooks of the release and of its file. Their arguments may hold secrets. */
  hooks: { event: string; command: string; args: unknown }[]
  /** helmfile uninstalls and reinstalls the release if the API server forbids the upgrade. */
  reinstallsIfForbidden: boolean
  /** `helmfile diff` prints nothing for the release. */
  suppressesDiff: boolean
  valueSources: ValueSources
}

const SETTING_FLAGS = {
  wait: '--wait',
  waitForJobs: '--wait-for-jobs',
  timeout: '--timeout',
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

const hooksSchema = z
  .array(
    z.object({
      events: z.array(z.string()).nullish(),
      command: z.string().nullish(),
      args: z.unknown().optional(),
      kubectlApply: z.unknown().optional(),
    }),
  )
  .nullish()
const listSchema = z.array(z.unknown()).nullish()
const valuesSchema = z.object({ values: listSchema, secrets: listSchema })
const signatureSchema = z.object({ verify: z.boolean().optional(), keyring: z.string().optional() })
const stateSchema = z.object({
  filepath: z.string(),
  helmBinary: z.string().default('helm'),
  kubeContext: z.string().optional(),
  namespace: z.string().optional(),
  renderedvalues: z.unknown().optional(),
  hooks: hooksSchema,
  repositories: z.array(signatureSchema.extend({ name: z.string(), oci: z.boolean().optional() })).nullish(),
  environments: z
    .record(z.string(), valuesSchema.extend({ kubeContext: z.string().optional() }).nullable())
    .nullish(),
  helmDefaults: z
    .looseObject({
      kubeContext: z.string().optional(),
      args: z.array(z.string()).optional(),
      syncArgs: z.array(z.string()).optional(),
      templateArgs: z.array(z.string()).optional(),
      ...signatureSchema.shape,
    })
    .default({}),
  releases: z
    .array(
      z.looseObject({
        name: z.string(),
        chart: z.string().default(''),
        ...signatureSchema.shape,
        namespace: z.string().optional(),
        kubeContext: z.string().optional(),
        installed: z.boolean().optional(),
        condition: z.string().optional(),
        needs: z.array(z.string()).nullish(),
        hooks: hooksSchema,
        ...valuesSchema.shape,
        set: listSchema,
        setString: listSchema,
      }),
    )
    .default([]),
})

type State = z.infer<typeof stateSchema>

interface BuildContext {
  environment: string
  defaultNamespace: string
  userFlags: HelmFlag[]
}

/** Parses the releases in the output of `helmfile build`. */
export function parseReleases(
  build: string,
  { environment, defaultNamespace, userFlags }: BuildContext,
): DeclaredRelease[] {
  return parseStates(build).flatMap((state) => {
    const { syncArgs = [], args = [], templateArgs = [], ...defaults } = state.helmDefaults
    const file = { path: state.filepath, helmBinary: state.helmBinary, syncArgs, args, templateArgs }
    return state.releases.map((release): DeclaredRelease => {
      const declaredNamespace = state.namespace ?? release.namespace ?? ''
      // Unlike any other default, `takeOwnership` cannot be turned off by a release.
      const takeOwnership = defaults.takeOwnership || release.takeOwnership
      const settings: Record<string, unknown> = {
        createNamespace: true,
        ...defaults,
        ...release,
        takeOwnership,
      }
      settings.wait = waitSetting(settings)
      const fromSettings = Object.entries(SETTING_FLAGS)
        .filter(([setting]) => settings[setting])
        .map(([setting, name]) => ({ name, value: String(settings[setting]) }))
      const hooks = [...(state.hooks ?? []), ...(release.hooks ?? [])]
      return {
        name: release.name,
        namespace: declaredNamespace || defaultNamespace,
        declaredNamespace,
        file,
        chart: release.chart,
        installed: release.installed ?? true,
        isEnabled: isConditionMet(release.condition, state.renderedvalues),
        context:
          state.kubeContext ??
          release.kubeContext ??
          defaults.kubeContext ??
          state.environments?.[environment]?.kubeContext,
        flags: [
          ...fromSettings,
          ...parseHelmfileArgs(syncArgs).flags,
          ...userFlags,
          ...parseHelmfileArgs(args).flags,
        ],
        signatureFlags: signatureFlagsOf(state, release),
        needs: release.needs ?? [],
        hooks: hooks.flatMap(({ events, command, args, kubectlApply }) =>
          (events ?? []).map((event) => ({
            event,
            command: command ?? 'kubectl',
            args: args ?? kubectlApply ?? [],
          })),
        ),
        reinstallsIfForbidden: release.updateStrategy === 'reinstallIfForbidden',
        suppressesDiff: release.suppressDiff === true,
        valueSources: valueSourcesOf(state, environment, release),
      }
    })
  })
}

/**
 * Returns `--verify` and `--keyring` for a release. An OCI chart gets neither, since helmfile fetches and verifies
 * that itself.
 */
function signatureFlagsOf(
  { repositories, helmDefaults }: State,
  release: State['releases'][number],
): HelmFlag[] {
  const repository = repositories?.find(({ name }) => release.chart.startsWith(`${name}/`))
  if (repository?.oci || release.chart.startsWith('oci://')) return []
  if (!(release.verify ?? (repository?.verify || helmDefaults.verify))) return []
  const keyring = release.keyring || repository?.keyring || helmDefaults.keyring
  return [{ name: '--verify' }, ...(keyring ? [{ name: '--keyring', value: keyring }] : [])]
}

/** Returns the value of Helm's `--wait`. With kubedog helmfile waits instead of Helm, which is treated as `--wait`. */
function waitSetting({ wait, trackMode }: Record<string, unknown>): unknown {
  return trackMode === 'kubedog' || (wait && trackMode === 'helm-legacy' ? 'legacy' : wait)
}

/**
 * Lists where a release's secret values may come from. The helmfile itself may hold references, and of a `set` name
 * only the last segment is a key.
 */
function valueSourcesOf(state: State, environment: string, release: State['releases'][number]): ValueSources {
  const lists = [state.environments?.[environment], release]
  const [values = [], secrets = []] = (['values', 'secrets'] as const).map((key) =>
    lists.flatMap((it) => it?.[key] ?? []),
  )
  const setEntries = [...(release.set ?? []), ...(release.setString ?? [])].map((it) => ({
    [textAt(it, ['name'])?.split('.').at(-1) ?? '']: [valueAt(it, ['value']), valueAt(it, ['values'])],
  }))
  const isFile = (entry: unknown): entry is string => typeof entry === 'string'
  return {
    plainFiles: [basename(state.filepath), ...values.filter(isFile)],
    secretFiles: secrets.filter(isFile),
    inline: [...values.filter(isRecord), ...setEntries],
    stateValues: state.renderedvalues,
  }
}

/**
 * Evaluates a release's `condition`. `helmfile list` is not used, since it cannot tell namesakes apart, and hangs on
 * more than 100 files.
 */
function isConditionMet(condition: string | undefined, values: unknown): boolean {
  // helmfile 1.7 turns a `conditionTemplate` into `true` or `false`.
  return !condition || condition.toLowerCase() === 'true' || valueAt(values, condition.split('.')) === true
}

/** The environment's values. Where the state files differ in a key, the later one wins. */
export function parseValues(build: string): Record<string, unknown> {
  return Object.assign({}, ...parseStates(build).map(({ renderedvalues }) => renderedvalues))
}

function parseStates(build: string): State[] {
  try {
    const documents = parseAllDocuments(build, { logLevel: 'silent' }).map((document) =>
      document.toJS({ maxAliasCount: -1 }),
    )
    return z.array(stateSchema).parse(documents.filter(Boolean))
  } catch {
    // The parsers' messages would quote the output, which holds the environment's secrets in clear.
    throw new ShipstepError(
      'The output of `helmfile build` cannot be read',
      'shipstep is tested with helmfile 1.5.',
    )
  }
}

/** The selected releases, and all that they need, directly or not, whatever its condition. */
export function withNeeds(selected: DeclaredRelease[], all: DeclaredRelease[]): DeclaredRelease[] {
  const wanted = new Set(
    all.filter(
      (release) =>
        release.isEnabled &&
        selected.some(
          (other) =>
            other.file.path === release.file.path &&
            namespacedName(other) === namespacedName(release) &&
            other.context === release.context,
        ),
    ),
  )
  for (const release of wanted) for (const other of all) if (isNeededBy(other, release)) wanted.add(other)
  return all.filter((release) => wanted.has(release))
}

export function isNeededBy(other: DeclaredRelease, { needs, file }: DeclaredRelease): boolean {
  const id = [other.declaredNamespace, other.name].filter(Boolean).join('/')
  return other.file === file && needs.some((need) => need === id || need.endsWith(`/${id}`))
}

/**
 * Whether a `prepare` hook reads `HelmfileCommand`, and so may prepare another chart for `helmfile diff` than for a
 * sync.
 */
export function readsHelmfileCommand({ hooks }: DeclaredRelease): boolean {
  return hooks.some(
    ({ event, ...call }) => event === 'prepare' && JSON.stringify(call).includes('HelmfileCommand'),
  )
}

// helmfile decrypts `secrets:` and resolves vals references before it calls Helm, and keeps no note of which they were.
// But the files that it read them from still name their keys.

/** Where a release's values come from. Paths are relative to the folder of its helmfile. */
export interface ValueSources {
  plainFiles: string[]
  secretFiles: string[]
  /** The release's inline values and `set` entries, with their references unresolved. */
  inline: unknown[]
  stateValues: unknown
}
