import type { KubeClient } from '../kube/client.ts'
import type { Resource } from '../kube/resource.ts'
import type { PatchSchema } from './client-side-patch.ts'

interface Node {
  $ref?: string
  allOf?: Node[]
  properties?: Record<string, Node>
  additionalProperties?: Node
  items?: Node
  'x-kubernetes-patch-merge-key'?: string
  'x-kubernetes-patch-strategy'?: string
  'x-kubernetes-group-version-kind'?: { group: string; kind: string }[]
}

type Schemas = Record<string, Node>

/** Fetches the schema of an API version when it is first needed. */
export function patchSchemas(kube: KubeClient): (resource: Resource) => Promise<PatchSchema> {
  const documents = new Map<string, Promise<{ components: { schemas: Schemas } }>>()
  return async ({ group, apiVersion, kind }) => {
    const path = `/openapi/v3/${group ? 'apis' : 'api'}/${apiVersion}`
    const document = documents.get(path) ?? kube.request({ method: 'GET', path })
    documents.set(path, document)
    const { schemas } = (await document).components
    const isRoot = (node: Node): boolean =>
      node['x-kubernetes-group-version-kind']?.some((it) => it.group === group && it.kind === kind) ?? false
    return schemaAt(schemas, Object.values(schemas).find(isRoot))
  }
}

function schemaAt(schemas: Schemas, node: Node = {}): PatchSchema {
  const name = (node.$ref ?? node.allOf?.[0]?.$ref)?.split('/').at(-1)
  const { properties, additionalProperties, items } = name ? (schemas[name] ?? {}) : node
  return {
    property: (key) => schemaAt(schemas, properties?.[key] ?? additionalProperties),
    items: () => schemaAt(schemas, items),
    mergeKey: node['x-kubernetes-patch-merge-key'],
    strategies: node['x-kubernetes-patch-strategy']?.split(',') ?? [],
  }
}
