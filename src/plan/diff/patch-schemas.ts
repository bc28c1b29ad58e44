import type { KubeClient } from '../../clients/kube/client.ts'
import type { PinnedContext } from '../../clients/kube/kubeconfig.ts'
import type { Resource } from '../../objects/kinds.ts'
import type { PatchSchema } from '../../objects/strategic-patch.ts'
import { cached } from '../../util/lazy.ts'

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

// Keyed by the context, which all the clients of one connection share.
const fetched = new WeakMap<PinnedContext, Map<string, Promise<Schemas>>>()

/** Fetches the OpenAPI document of an API version once, since it may have megabytes. */
function readSchemas(kube: KubeClient, { group, apiVersion }: Resource): Promise<Schemas> {
  const documents = fetched.get(kube.context) ?? new Map<string, Promise<Schemas>>()
  fetched.set(kube.context, documents)
  const path = `/openapi/v3/${group ? 'apis' : 'api'}/${apiVersion}`
  return cached(documents, path, () =>
    kube.request<{ components: { schemas: Schemas } }>({ method: 'GET', path }).then(
      ({ components }) => components.schemas,
      (error: unknown) => {
        documents.delete(path)
        throw error
      },
    ),
  )
}

/** Reads a kind's patch strategies from the server's OpenAPI. */
export async function readPatchSchema(kube: KubeClient, resource: Resource): Promise<PatchSchema> {
  const { group, kind } = resource
  const schemas = await readSchemas(kube, resource)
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
