import type { KubeClient } from '../../clients/kube/client.ts'
import type { Resource } from '../../objects/kinds.ts'
import type { PatchSchema } from '../../objects/strategic-patch.ts'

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

const fetched = new WeakMap<KubeClient, Map<string, Promise<{ components: { schemas: Schemas } }>>>()

/** Reads a kind's patch strategies from the server's OpenAPI. The document of each API version is fetched once. */
export async function readPatchSchema(
  kube: KubeClient,
  { group, apiVersion, kind }: Resource,
): Promise<PatchSchema> {
  const path = `/openapi/v3/${group ? 'apis' : 'api'}/${apiVersion}`
  const document = fetched.get(kube)?.get(path) ?? kube.request({ method: 'GET', path })
  fetched.set(kube, (fetched.get(kube) ?? new Map()).set(path, document))
  const { schemas } = (await document).components
  const isRoot = (node: Node): boolean =>
    node['x-kubernetes-group-version-kind']?.some((it) => it.group === group && it.kind === kind) ?? false
  return schemaAt(schemas, Object.values(schemas).find(isRoot))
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
