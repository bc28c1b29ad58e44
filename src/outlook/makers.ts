import { overlaps, pathOf } from '../fields/field-path.ts'
import type { Manifest, ObjectId } from '../objects/object.ts'
import { groupOf, isBuiltIn, isRecord, keyOf } from '../objects/object.ts'
import { listAt, valueAt } from '../objects/value-at.ts'
import { containersOf, isOneOf } from '../objects/workload.ts'
import { settingsOf } from '../releases/release.ts'
import type { Judged, Prospect } from './outlook.ts'
import { outlookOf } from './outlook.ts'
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

// A name under one of these keys is that of some other kind of object.
const NAMES_SOMETHING_ELSE = /label|selector|service|host|backendRefs|parentRefs|scaleTargetRef/i
const MAKES_NOTHING = /(Monitor|Rule|Route|Policy|Service|Autoscaler|ScaledObject)$/

/** `known` if a custom resource, a Job or a hook names it. `possible` if something runs that could bring it. */
export function makerOf(
  changeSet: Judged,
  target: Prospect,
  window: Window,
): 'known' | 'possible' | undefined {
  const { touched, deleted, timeline } = outlookOf(changeSet)
  const { after = -1, before, except } = window
  const { id, now, turns, last } = target
  const running = timeline.turns
    .filter(({ at, change }) => at > after && at <= before && (!change || change.action === 'create'))
    .flatMap(({ id, object }) => (object && keyOf(id) !== keyOf(except) ? object : []))
  const commands = changeSet.units
    .filter((unit) => timeline.momentOf(unit) >= after)
    .flatMap((unit) => settingsOf(unit).helmfileHooks)
  const isData = isOneOf([SECRET, CONFIG_MAP], id)
  const isNamed =
    (isData && touched.some((other) => asksFor(other, target))) ||
    running.some((it) => mentions(scriptOf(it), id.name) && !refersTo(it, id)) ||
    mentions(commands, id.name)
  // Operators name what they make after its custom resource.
  const hasNamesake = touched.some(
    ({ id: other, change }) =>
      change?.action === 'create' &&
      !isBuiltIn(other.group) &&
      !MAKES_NOTHING.test(other.kind) &&
      id.name.startsWith(`${other.name}-`),
  )
  const isUnheardOf = !now && turns.length === 0
  if (isNamed || (isUnheardOf && (running.some((it) => letsHookCreate(it, id)) || (isData && hasNamesake))))
    return 'known'

  const hasOperator = now?.metadata.ownerReferences?.some(
    ({ apiVersion, uid }) =>
      !isBuiltIn(groupOf(apiVersion)) && !deleted.some((it) => it.now?.metadata.uid === uid),
  )
  if (window.after !== undefined) return hasOperator ? 'possible' : undefined
  const awaitsData = isData && last !== undefined && partsOf(last).length === 0
  const isPartlyUnseen = commands.length > 0 || changeSet.units.some(({ unrendered }) => unrendered)
  return hasOperator || hasNamesake || awaitsData || isPartlyUnseen ? 'possible' : undefined
}

/** Whether the text of a command, a script or its arguments has the name as a word. */
export function mentions(text: unknown, name: string): boolean {
  return JSON.stringify(text)
    .split(/\\.|[^\w.-]/)
    .includes(name)
}

/** What a Job or a Pod runs, or the script that a hook's ConfigMap holds for one. */
export function scriptOf(object: Manifest): unknown[] {
  if (object.kind === 'ConfigMap' && isHook(object)) return Object.values(object.data ?? {})
  if (!['Job', 'Pod'].includes(object.kind)) return []
  return containersOf(object).map(({ command, args, env }) => [
    command,
    args,
    listAt({ env }, ['env']).map((it) => valueAt(it, ['value'])),
  ])
}

function isHook({ metadata }: Manifest): boolean {
  return metadata.annotations?.['helm.sh/hook'] !== undefined
}

function letsHookCreate(role: Manifest, { kind }: ObjectId): boolean {
  const has = (rule: unknown, list: string, word: string): boolean => listAt(rule, [list]).includes(word)
  return (
    isHook(role) &&
    listAt(role, ['rules']).some(
      (rule) => has(rule, 'resources', `${kind.toLowerCase()}s`) && has(rule, 'verbs', 'create'),
    )
  )
}

/** A custom resource, or an annotation, has an operator make it. */
function asksFor({ id, last, change }: Prospect, target: Prospect): boolean {
  const { kind, namespace, name } = target.id
  if (!last || ![namespace, ''].includes(id.namespace)) return false
  const annotations = Object.entries(last.metadata.annotations ?? {})
  if (isBuiltIn(id.group))
    return (
      annotations.some(([key, value]) => key.endsWith('-secret-name') && value === name) ||
      (annotations.some(([key]) => /^cert-manager\.io\/|tls-acme$/.test(key)) &&
        id.kind === 'Ingress' &&
        refersTo(last, target.id))
    )
  // What a chart goes on rendering, an operator changes only if it is told something new.
  const isToldAnew = change?.fields.some(({ path }) => overlaps(path, pathOf('spec')))
  if (target.last && target.change?.desired && !isToldAnew) return false
  const names = (value: unknown): boolean => {
    if (!isRecord(value)) return Array.isArray(value) ? value.some(names) : value === name
    const isOtherKind = typeof value.kind === 'string' && value.kind !== kind
    return (
      !isOtherKind &&
      Object.entries(value).some(
        ([key, it]) => (/secret/i.test(key) || !NAMES_SOMETHING_ELSE.test(key)) && names(it),
      )
    )
  }
  return names(last.spec) || (id.name === name && /Secret|Credential|Password|Bundle/.test(id.kind))
}
