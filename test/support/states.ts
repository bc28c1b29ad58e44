import { isDeepStrictEqual } from 'node:util'

// An account of objects that shares no code with the product, to hold its plans and rollbacks against.

const BOOKKEEPING = /last-applied-configuration|deployment\.kubernetes\.io\/revision/

/** The content of the scene's objects of these kinds, by `Kind/name`. Helm's and shipstep's own are left out. */
export async function stateOf(scene, kinds: string, namespace = scene.namespace) {
  const { items = [] } = (await scene.get(kinds, namespace)) ?? {}
  return Object.fromEntries(
    items
      .filter(
        ({ type = '', metadata }) =>
          !/^(helm\.sh|shipstep)\//.test(type) && !/^(default|kube-root-ca\.crt)$/.test(metadata.name),
      )
      .map(({ metadata: { name, labels = {}, annotations = {} }, status, ...body }) => {
        const own = Object.entries(annotations).filter(([key]) => !BOOKKEEPING.test(key))
        return [
          `${body.kind}/${name}`,
          { ...body, metadata: { labels, annotations: Object.fromEntries(own) } },
        ]
      }),
  )
}

/** The object with each of a plan's fields set to its `after`. Items that come or go may change a list's order. */
export function withFields(object, fields) {
  const result = structuredClone(object)
  for (const { path, after } of fields) put(result, path, after)
  return result
}

function put(parent, path: string, value) {
  const item = /^\[(.*?)\](.*)$/.exec(path)
  if (item) {
    const keys = [...item[1].matchAll(/(\w+)=("[^"]*"|\d+)/g)]
    const index = parent.findIndex((it) => keys.every(([, key, wanted]) => it[key] === JSON.parse(wanted)))
    if (item[2]) put(parent[index], item[2], value)
    else parent.splice(index < 0 ? parent.length : index, 1, ...(value === null ? [] : [value]))
    return
  }
  const [, key, rest] = /^\.([^.[]+)(.*)$/.exec(path)
  if (rest) {
    parent[key] ??= rest.startsWith('[') ? [] : {}
    put(parent[key], rest, value)
  } else if (value === null) delete parent[key]
  else parent[key] = value
}

/** Without empty maps and lists, and with named items in one order. */
export function canonical(value) {
  if (typeof value !== 'object' || value === null) return value
  const isEmpty = (it) => isDeepStrictEqual(it, {}) || isDeepStrictEqual(it, [])
  if (Array.isArray(value))
    return value.map(canonical).sort((one, other) => `${one?.name}`.localeCompare(`${other?.name}`))
  return Object.fromEntries(
    Object.entries(value)
      .map(([key, child]) => [key, canonical(child)])
      .filter(([, child]) => !isEmpty(child)),
  )
}

export const findingsOf = ({ findings }) =>
  findings
    .filter(({ rule }) => rule !== 'not-previewed')
    .map(({ severity, rule, name }) => `${severity} ${rule} ${name}`)
    .sort()
