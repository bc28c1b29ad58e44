import { fieldPath, overlaps } from '../../../objects/fields/field-path.ts'
import { isHelmHook } from '../../../objects/helm-metadata.ts'
import { isBuiltIn, isKind, SHORT_NAMES } from '../../../objects/kinds.ts'
import { groupOf, isRecord, keyOf, type Manifest, type ObjectId } from '../../../objects/object.ts'
import { listAt } from '../../../objects/value-at.ts'
import { type Judged, outlookOf, type Prospect } from './outlook.ts'
import { commandsOfHooks, hasWord, scriptOf } from './programs.ts'
import { CONFIG_MAP, partsOf, refersTo, SECRET } from './references.ts'
import type { Moment } from './timeline.ts'

// Not all that a cluster has comes from a manifest. These are the signs that a program will make or fill an object.

interface Window {
  /** When the sync takes it away, if it does. */
  after?: Moment
  before: Moment
  /** What needs the object cannot be what makes it. */
  except: ObjectId
}

const MAKES_SECRETS = /Secret|Credential|Password|Bundle/
const MAKES_NOTHING = /(Monitor|Rule|Route|Policy|Service|Autoscaler|ScaledObject)$/
// A name under one of these keys is that of some other kind of object.
const NAMES_SOMETHING_ELSE = /label|selector|service|host|backendRefs|parentRefs|scaleTargetRef/i

/** `known` if a custom resource, a Job or a hook is told to make it. `possible` if something runs that could. */
export function makerOf(
  changeSet: Judged,
  target: Prospect,
  window: Window,
): 'known' | 'possible' | undefined {
  const { touched, deleted, timeline } = outlookOf(changeSet)
  const { after = -1, before, except } = window
  const { id, now, last } = target
  const running = timeline.turns
    .filter(({ at, change }) => at > after && at <= before && (!change || change.action === 'create'))
    .flatMap(({ id, object }) => (object && keyOf(id) !== keyOf(except) ? object : []))
  const commands = commandsOfHooks(changeSet.units.filter((unit) => timeline.momentOf(unit) >= after))
  const scripts = [...running.filter((it) => !refersTo(it, id)).map(scriptOf), ...commands]
  const isData = isKind(id, SECRET, CONFIG_MAP)
  if (scripts.some((it) => isAbout(it, id)) || (isData && touched.some((it) => asksFor(it, target))))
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
  if (isUnheardOf(target) && (mayHook('create') || (isData && hasNamesake))) return 'known'

  const hasOperator = now?.metadata.ownerReferences?.some(
    ({ apiVersion, uid }) =>
      !isBuiltIn(groupOf(apiVersion)) && !deleted.some((it) => it.now?.metadata.uid === uid),
  )
  if (window.after !== undefined) return hasOperator ? 'possible' : undefined
  const awaitsData =
    isData && last !== undefined && (partsOf(last).length === 0 || mayHook('patch') || mayHook('update'))
  const isPartlyUnseen =
    commands.length > 0 || changeSet.units.some(({ renderFailure: unrendered }) => unrendered)
  return hasOperator || hasNamesake || awaitsData || isPartlyUnseen ? 'possible' : undefined
}

/** Neither the cluster nor the sync has it. */
export function isUnheardOf({ now, turns }: Prospect): boolean {
  return !now && turns.length === 0
}

/** An app, its Service and its Secret often share a name, so the kind has to be there too. */
function isAbout(script: string, { kind, name }: ObjectId): boolean {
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

/** A custom resource, or an annotation, has an operator make it. */
function asksFor({ id, last, change }: Prospect, target: Prospect): boolean {
  const { kind, namespace, name } = target.id
  if (!last || ![namespace, ''].includes(id.namespace)) return false
  if (isBuiltIn(id.group))
    return Object.entries(last.metadata.annotations ?? {}).some(
      ([key, value]) =>
        (key.endsWith('-secret-name') && value === name) ||
        (/^cert-manager\.io\/|tls-acme$/.test(key) && id.kind === 'Ingress' && refersTo(last, target.id)),
    )
  // What a chart has rendered so far, an operator takes on only if it is told something new.
  const isToldAnew = change?.fields.some(({ path }) => overlaps(path, fieldPath('spec')))
  if (!isToldAnew && (kind === CONFIG_MAP.kind ? target.change : target.change?.desired)) return false
  const isMaker = MAKES_SECRETS.test(id.kind)
  const isPlace = (path: string): boolean =>
    new RegExp(`${kind}|target\\.|destination|output`, 'i').test(path.replace(/\w+TargetRef/, '')) ||
    ((isMaker || isUnheardOf(target)) && !NAMES_SOMETHING_ELSE.test(path))
  return (isMaker && id.name === name) || placesOf(last.spec, target.id).some(isPlace)
}

/** The paths at which the name stands, unless it is said there to be of another kind. */
function placesOf(value: unknown, id: ObjectId, path = ''): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => placesOf(item, id, path))
  if (!isRecord(value)) return value === id.name ? [path] : []
  if (typeof value.kind === 'string' && value.kind !== id.kind) return []
  return Object.entries(value).flatMap(([key, child]) =>
    placesOf(child, id, `${path}${value.kind ?? ''}.${key}`),
  )
}
