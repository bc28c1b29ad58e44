import { fieldPath, overlaps } from '../../../objects/fields/field-path.ts'
import { isHelmHook } from '../../../objects/helm-metadata.ts'
import {
  CONFIG_MAPS,
  GATEWAYS,
  INGRESSES,
  isBuiltIn,
  isKind,
  isSecretOrConfigMap,
  SHORT_NAMES,
} from '../../../objects/kinds.ts'
import { groupOf, isRecord, keyOf, type Manifest, type ObjectId } from '../../../objects/object.ts'
import { listAt } from '../../../objects/value-at.ts'
import { type FinalChanges, futureStateOf, type ObjectTimeline } from './future-state.ts'
import { hasWord, helmfileHookCommands, scriptOf } from './hook-scripts.ts'
import { partsOf, refersTo } from './references.ts'
import type { Moment } from './schedule.ts'

// Not every object comes from a manifest. This file looks for signs that a program will create or fill one.

interface Window {
  /** When the sync deletes the object, if it does. */
  after?: Moment
  before: Moment
  /** The referrer itself, which cannot be what creates the object that it needs. */
  except: ObjectId
}

const MAKES_SECRETS = /Secret|Credential|Password|Bundle/
const MAKES_NOTHING = /(Monitor|Rule|Route|Policy|Service|Autoscaler|ScaledObject)$/
// A name under one of these keys is that of some other kind of object.
const NAMES_SOMETHING_ELSE = /label|selector|service|host|backendRefs|parentRefs|scaleTargetRef/i

/**
 * Returns `known` if a custom resource, a Job or a hook is told to create the object, and `possible` if something runs
 * that could.
 */
export function creatorOf(
  changeSet: FinalChanges,
  target: ObjectTimeline,
  window: Window,
): 'known' | 'possible' | undefined {
  const { touched, deleted, schedule } = futureStateOf(changeSet)
  const { after = -1, before, except } = window
  const { id, now, last } = target
  const running = schedule.writes
    .filter(({ at, change }) => at > after && at <= before && (!change || change.action === 'create'))
    .flatMap(({ id, object }) => (object && keyOf(id) !== keyOf(except) ? object : []))
  const commands = helmfileHookCommands(changeSet.units.filter((unit) => schedule.momentOf(unit) >= after))
  const scripts = [...running.filter((it) => !refersTo(it, id)).map(scriptOf), ...commands]
  const isData = isSecretOrConfigMap(id)
  if (
    scripts.some((it) => mentionsObject(it, id)) ||
    (isData && touched.some((it) => instructsOperator(it, target)))
  )
    return 'known'

  // Operators name what they make after its custom resource.
  const hasNamesake = touched.some(
    ({ id: other, change }) =>
      change?.action === 'create' &&
      !isBuiltIn(other.group) &&
      !MAKES_NOTHING.test(other.kind) &&
      id.name.startsWith(`${other.name}-`),
  )
  const mayHook = (verb: string): boolean => running.some((role) => allows(role, verb, id))
  if (neverExists(target) && (mayHook('create') || (isData && hasNamesake))) return 'known'

  const hasOperator = now?.metadata.ownerReferences?.some(
    ({ apiVersion, uid }) =>
      !isBuiltIn(groupOf(apiVersion)) && !deleted.some((it) => it.now?.metadata.uid === uid),
  )
  if (window.after !== undefined) return hasOperator ? 'possible' : undefined
  const awaitsData =
    isData && last !== undefined && (partsOf(last).length === 0 || mayHook('patch') || mayHook('update'))
  const isPartlyUnseen = commands.length > 0 || changeSet.units.some(({ renderFailure }) => renderFailure)
  return hasOperator || hasNamesake || awaitsData || isPartlyUnseen ? 'possible' : undefined
}

/** Whether the object neither exists nor is written by the sync. */
export function neverExists({ now, writes }: ObjectTimeline): boolean {
  return !now && writes.length === 0
}

/**
 * Whether a script names the object's kind as well as its name, since an app, its Service and its Secret often share a
 * name.
 */
function mentionsObject(script: string, { kind, name }: ObjectId): boolean {
  const hasKind =
    script.toLowerCase().replace(/[-_]/g, '').includes(kind.toLowerCase()) ||
    hasWord(script, SHORT_NAMES[kind] ?? kind)
  return hasKind && hasWord(script, name)
}

function allows(role: Manifest, verb: string, { kind }: ObjectId): boolean {
  const has = (rule: unknown, list: string, word: string): boolean => listAt(rule, [list]).includes(word)
  return (
    isHelmHook(role) &&
    listAt(role, ['rules']).some(
      (rule) => has(rule, 'resources', `${kind.toLowerCase()}s`) && has(rule, 'verbs', verb),
    )
  )
}

/** Whether this custom resource, or an annotation on this object, tells an operator to create the target. */
function instructsOperator({ id, last, change }: ObjectTimeline, target: ObjectTimeline): boolean {
  const { kind, namespace, name } = target.id
  if (!last || ![namespace, ''].includes(id.namespace)) return false
  // A custom resource with a known reference to the target uses it, as a built-in object would.
  const isUser = refersTo(last, target.id)
  if (isBuiltIn(id.group) || isUser)
    return Object.entries(last.metadata.annotations ?? {}).some(
      ([key, value]) =>
        (key.endsWith('-secret-name') && value === name) ||
        (/^cert-manager\.io\/|tls-acme$/.test(key) && isKind(id, INGRESSES, GATEWAYS) && isUser),
    )
  // An operator takes over an object that a chart has rendered so far only if its resource's spec changes.
  const isToldAnew = change?.fields.some(({ path }) => overlaps(path, fieldPath('spec')))
  if (!isToldAnew && (kind === CONFIG_MAPS.kind ? target.change : target.change?.desired)) return false
  const isMaker = MAKES_SECRETS.test(id.kind)
  const isPlace = (path: string): boolean =>
    new RegExp(`${kind}|target\\.|destination|output`, 'i').test(path.replace(/\w+TargetRef/, '')) ||
    ((isMaker || neverExists(target)) && !NAMES_SOMETHING_ELSE.test(path))
  return (isMaker && id.name === name) || pathsNaming(last.spec, target.id).some(isPlace)
}

/** Lists the paths in a spec that hold the object's name, except in references to another kind. */
function pathsNaming(value: unknown, id: ObjectId, path = ''): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => pathsNaming(item, id, path))
  if (!isRecord(value)) return value === id.name ? [path] : []
  if (typeof value.kind === 'string' && value.kind !== id.kind) return []
  return Object.entries(value).flatMap(([key, child]) =>
    pathsNaming(child, id, `${path}${value.kind ?? ''}.${key}`),
  )
}
