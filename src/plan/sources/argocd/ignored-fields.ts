import type { IgnoreRule } from '../../../clients/argocd/application.ts'
import { matchesGlob } from '../../../clients/argocd/glob.ts'
import { locateField } from '../../../objects/fields/field-path.ts'
import { ancestorsOf, FieldSet } from '../../../objects/fields/field-set.ts'
import { ownedFields } from '../../../objects/fields/managers.ts'
import { idOf, isRecord, type LiveObject, type Manifest } from '../../../objects/object.ts'

/** The way to some fields. Null stands for every item or key. */
type Steps = (string | null)[]

/** Fields whose live values stand. */
export interface Ignoring {
  /** With those values in it. */
  manifest: Manifest
  /** False if a rule has a jq expression that is more than a path. */
  isWhole: boolean
}

const JQ_STEP = /\.([a-z_]\w*)\??|\.?\["([^"\\]*)"\]\??|\."([^"\\]*)"\??|\.?\[(\d*)\]\??/giy

/** What `ignoreDifferences` makes of a manifest. */
export function ignoringDifferences(rules: IgnoreRule[], manifest: Manifest, live: LiveObject): Ignoring {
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
      inManifest: stepsOfPointer(pointer),
      inLive: stepsOfPointer(pointer),
    })),
    ...jqPathExpressions.map(stepsOfJq).map((steps) => steps && { inManifest: steps, inLive: steps }),
    ...heldBy(managedFieldsManagers, manifest, live),
  ])
  return {
    manifest: paths.reduce<unknown>(
      (result, path) =>
        path?.inManifest.length ? withLive(result, path.inManifest, live, path.inLive) : result,
      manifest,
    ) as Manifest,
    isWhole: !paths.includes(undefined),
  }
}

function stepsOfPointer(pointer: string): Steps {
  return pointer
    .split('/')
    .slice(1)
    .map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'))
}

function stepsOfJq(expression: string): Steps | undefined {
  const found = [...expression.trim().matchAll(JQ_STEP)]
  if (found.map(([text]) => text).join('') !== expression.trim()) return undefined
  return found.map(([, word, bracketed, quoted, index]) => word ?? bracketed ?? quoted ?? (index || null))
}

/** An item of a list with keys may have another place in the manifest than it has in the live object. */
function heldBy(
  managers: string[],
  manifest: Manifest,
  live: LiveObject,
): { inManifest: Steps; inLive: Steps }[] {
  const { paths } = FieldSet.union(
    (live.metadata.managedFields ?? []).filter(({ manager }) => managers.includes(manager)).map(ownedFields),
  )
  const parents = new FieldSet(paths.flatMap(ancestorsOf))
  return paths.flatMap((path) => {
    const [wanted, has] = [locateField(manifest, path), locateField(live, path)]
    return wanted && has && !parents.has(path)
      ? { inManifest: stepsOfPointer(wanted.pointer), inLive: stepsOfPointer(has.pointer) }
      : []
  })
}

function withLive(
  value: unknown,
  [step, ...rest]: Steps,
  live: unknown,
  [liveStep, ...liveRest]: Steps,
): unknown {
  if (step === undefined) return live
  const child = (own: unknown, key: string): unknown =>
    withLive(own, rest, (live as Record<string, unknown> | undefined)?.[liveStep ?? key], liveRest)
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
