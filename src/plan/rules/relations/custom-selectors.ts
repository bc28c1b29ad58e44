import { CONFIG_MAPS, isKind, isService, PODS, SECRETS, SERVICES } from '../../../objects/kinds.ts'
import type { LabelSelector } from '../../../objects/labels.ts'
import { selects } from '../../../objects/labels.ts'
import { type GroupKind, idOf, isRecord, type Manifest } from '../../../objects/object.ts'
import { textsAt, valueAt } from '../../../objects/value-at.ts'
import { isCustomWorkload, keepsPodsRunning, podLabelsOf } from '../../../objects/workload.ts'
import { cached } from '../../../util/lazy.ts'

// No schema says what a custom resource's label selector selects, so this goes by the names of its field and its kind.

export interface CustomSelector {
  /** The path of its field, with dots. */
  field: string
  selector: LabelSelector
  /** The namespaces that it reaches, or undefined for all. */
  namespaces: string[] | undefined
  /** The lower-case end of the name of the kind that it selects, or '' for Pods and Services. */
  noun: string
  group: string
}

// Selectors in these places choose nodes, namespaces or volumes, or belong to an embedded workload.
const ELSEWHERE =
  /node|namespace|affinity|topology|template|claim|volume|storage|field|secretKey|configMapKey/i
const GENERAL_NOUNS = ['', 'label', 'workload', 'endpoint', 'target']
const BUILT_IN_TARGETS = [SERVICES, CONFIG_MAPS, SECRETS]
const MOST_DEPTH = 3
const known = new WeakMap<Manifest, CustomSelector[]>()

export function customSelectorsOf(resource: Manifest | undefined): CustomSelector[] {
  if (!resource || isCustomWorkload(resource)) return []
  return cached(known, resource, () => selectorsIn(resource.spec, [], resource))
}

/** Whether a selector is meant for objects of this kind. `PODS` stands for the Pods of any workload. */
export function isMeantFor({ noun, group }: CustomSelector, kind: GroupKind): boolean {
  if (isKind(kind, PODS) || isService(kind)) return noun === '' || noun === kind.kind.toLowerCase()
  const name = kind.kind.toLowerCase()
  if (isKind(kind, ...BUILT_IN_TARGETS)) return noun === name
  // An `instanceSelector` chooses among the resources that its operator is named after.
  const isNamed = noun === 'instance' ? group.startsWith(`${name}.`) : name.endsWith(noun)
  return kind.group === group && !['', 'pod', 'service'].includes(noun) && isNamed
}

export function builtInTargetsOf(selector: CustomSelector): GroupKind[] {
  return BUILT_IN_TARGETS.filter((kind) => isMeantFor(selector, kind))
}

export function matchesObject(selector: CustomSelector, object: Manifest | undefined): boolean {
  if (!object || !(selector.namespaces?.includes(idOf(object).namespace) ?? true)) return false
  return (
    isMeantFor(selector, keepsPodsRunning(object) ? PODS : idOf(object)) &&
    selects(selector.selector, selectedLabelsOf(object))
  )
}

/** Returns the labels by which an object is selected, which for a workload are those of its Pods. */
export function selectedLabelsOf(object: Manifest | undefined): LabelSelector['matchLabels'] {
  return keepsPodsRunning(object) ? podLabelsOf(object) : object?.metadata.labels
}

function selectorsIn(node: unknown, path: string[], resource: Manifest): CustomSelector[] {
  if (Array.isArray(node)) return node.flatMap((item) => selectorsIn(item, path, resource))
  if (!isRecord(node) || path.length >= MOST_DEPTH) return []
  return Object.entries(node).flatMap(([key, value]) => {
    if (ELSEWHERE.test(key)) return []
    const [, prefix] = /^(\w*)selector$/i.exec(key) ?? []
    const selector = prefix === undefined ? undefined : asSelector(value)
    if (prefix === undefined || !selector) return selectorsIn(value, [...path, key], resource)
    const { group, kind } = idOf(resource)
    const noun = GENERAL_NOUNS.includes(prefix)
      ? (/Pod|Service(?=Monitor|Scrape)/.exec(kind)?.[0] ?? '')
      : prefix
    const namespaces = isRecord(node[`${prefix}NamespaceSelector`])
      ? undefined
      : namespacesOf(node.namespaceSelector, resource)
    return { field: [...path, key].join('.'), selector, namespaces, noun: noun.toLowerCase(), group }
  })
}

/** Reads a selector in its usual form, or as a plain map of labels, which Istio also puts under `labels`. */
function asSelector(value: unknown): LabelSelector | undefined {
  if (!isRecord(value)) return undefined
  if (Object.keys(value).every((key) => ['matchLabels', 'matchExpressions'].includes(key))) return value
  const labels = isRecord(value.labels) ? value.labels : value
  return Object.values(labels).every((it) => typeof it === 'string')
    ? ({ matchLabels: labels } as LabelSelector)
    : undefined
}

function namespacesOf(namespaceSelector: unknown, resource: Manifest): string[] | undefined {
  const { group, kind, namespace } = idOf(resource)
  const names = textsAt(namespaceSelector, 'matchNames')
  if (names.length > 0) return names
  const reachesAll =
    !namespace ||
    ['any', 'matchLabels', 'matchExpressions'].some((it) => valueAt(namespaceSelector, [it])) ||
    `${group}/${kind}` === 'networking.istio.io/Gateway'
  return reachesAll ? undefined : [namespace]
}
