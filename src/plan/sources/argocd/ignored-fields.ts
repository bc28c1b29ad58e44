import type { IgnoreRule } from '../../../clients/argocd/application.ts'
import { matchesGlob } from '../../../clients/argocd/glob.ts'
import { locateField, parseJsonPointer } from '../../../objects/fields/field-path.ts'
import { ancestorsOf, FieldSet } from '../../../objects/fields/field-set.ts'
import { ownedFields } from '../../../objects/fields/managers.ts'
import { idOf, isRecord, type LiveObject, type Manifest } from '../../../objects/object.ts'

/** A path to some fields, in which null stands for every item or key. */
type FieldSteps = (string | null)[]

/** The result of applying `ignoreDifferences` to a manifest. */
export interface IgnoreResult {
  /** The manifest, with the live values in its ignored fields. */
  manifest: Manifest
  /** False if a rule has a jq expression that is more than a path, and so was not evaluated. */
  isWhole: boolean
}

const JQ_STEP = /\.([a-z_]\w*)\??|\.?\["([^"\\]*)"\]\??|\."([^"\\]*)"\??|\.?\[(\d*)\]\??/giy

/** What `ignoreDifferences` makes of a manifest. */
export function applyIgnoreRules(rules: IgnoreRule[], manifest: Manifest, live: LiveObject): IgnoreResult {
  const { group, kind, namespace, name } = idOf(manifest)
  const own = rules.filter(
    (rule) =>
      matchesGlob(rule.group ?? '', group) &&
      matchesGlob(rule.kind ?? '', kind) &&
      (rule.name || name) === name &&
      (rule.namespace || namespace) === namespace,
  )
  const paths = own.flatMap(({ jsonPointers = [], jqPathExpressions = [], managedFieldsManagers = [] }) => [
    ...jsonPointers.map((pointer) => ({
      inManifest: parseJsonPointer(pointer),
      inLive: parseJsonPointer(pointer),
    })),
    ...jqPathExpressions.map(stepsOfJq).map((steps) => steps && { inManifest: steps, inLive: steps }),
    ...pathsOfManagers(managedFieldsManagers, manifest, live),
  ])
  return {
    manifest: paths.reduce<unknown>(
      (result, path) =>
        path?.inManifest.length ? withLiveValue(result, path.inManifest, live, path.inLive) : result,
      manifest,
    ) as Manifest,
    isWhole: !paths.includes(undefined),
  }
}

function stepsOfJq(expression: string): FieldSteps | undefined {
  const found = [...expression.trim().matchAll(JQ_STEP)]
  if (found.map(([text]) => text).join('') !== expression.trim()) return undefined
  return found.map(([, word, bracketed, quoted, index]) => word ?? bracketed ?? quoted ?? (index || null))
}

/** Locates the fields of these managers in both objects, since a keyed list item may have another index in each. */
function pathsOfManagers(
  managers: string[],
  manifest: Manifest,
  live: LiveObject,
): { inManifest: FieldSteps; inLive: FieldSteps }[] {
  const { paths } = FieldSet.union(
    (live.metadata.managedFields ?? []).filter(({ manager }) => managers.includes(manager)).map(ownedFields),
  )
  const parents = new FieldSet(paths.flatMap(ancestorsOf))
  return paths.flatMap((path) => {
    const [wanted, has] = [locateField(manifest, path), locateField(live, path)]
    return wanted && has && !parents.has(path)
      ? { inManifest: parseJsonPointer(wanted.pointer), inLive: parseJsonPointer(has.pointer) }
      : []
  })
}

function withLiveValue(
  value: unknown,
  [step, ...rest]: FieldSteps,
  live: unknown,
  [liveStep, ...liveRest]: FieldSteps,
): unknown {
  if (step === undefined) return live
  const child = (own: unknown, key: string): unknown =>
    withLiveValue(own, rest, (live as Record<string, unknown> | undefined)?.[liveStep ?? key], liveRest)
  if (Array.isArray(value))
    return value.map((item, index) =>
      (step ?? `${index}`) === `${index}` ? (child(item, `${index}`) ?? item) : item,
    )
  if (!isRecord(value)) return value
  const replaced = (step === null ? Object.keys(value) : [step]).map((key) => [key, child(value[key], key)])
  return Object.fromEntries(
    Object.entries({ ...value, ...Object.fromEntries(replaced) }).filter(([, it]) => it !== undefined),
  )
}
