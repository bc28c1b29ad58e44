import pLimit from 'p-limit'
import type { KubeClient } from '../clients/kube/client.ts'
import type { Discovery } from '../clients/kube/discovery.ts'
import { readNamespacePhase } from '../clients/kube/namespaces.ts'
import { listPages } from '../clients/kube/pages.ts'
import { qualifiedName } from '../clients/kube/resource.ts'
import type { Resource } from '../objects/kinds.ts'
import { messageWithHint, ShipstepError } from '../util/errors.ts'
import type { Log } from '../util/log.ts'
import type { Coverage, Selection } from './results.ts'
import { type RepairCandidate, selectionTest } from './selection.ts'

interface ListContext {
  kube: KubeClient
  discovery: Discovery
  log: Log
  listsAtOnce: number
}

/** Lists the selection and passes on the picked objects of each page. A failed list does not stop the others. */
export async function listSelection(
  { kube, discovery, log, listsAtOnce }: ListContext,
  selection: Selection,
  visit: (picked: RepairCandidate[]) => Promise<void>,
): Promise<Coverage> {
  const isPicked = selectionTest(selection)
  const { resources, gaps } = resolveKinds(discovery, selection)
  const namespaces = [...new Set(selection.namespaces)]
  for (const namespace of namespaces) {
    // A list in a misspelt namespace is simply empty, and would pass for a clean result.
    if ((await readNamespacePhase(kube, namespace)) === 'missing')
      gaps.push(`Namespace ${namespace} does not exist. Check its spelling.`)
  }
  const lists = resources.flatMap((resource) =>
    (resource.namespaced && namespaces.length > 0 ? namespaces : [undefined]).map((namespace) => ({
      resource,
      namespace,
    })),
  )

  let scanned = 0
  await pLimit(listsAtOnce).map(lists, async ({ resource, namespace }) => {
    try {
      const options = { namespace, labelSelector: selection.selector, metadataOnly: true }
      for await (const items of listPages(kube, resource, options)) {
        scanned += items.length
        log.progress(`Scanning ${qualifiedName(resource)}: ${scanned} objects so far`)
        await visit(
          items.filter(({ metadata }) => isPicked(metadata)).map(({ metadata }) => ({ resource, metadata })),
        )
      }
    } catch (error) {
      if (!(error instanceof ShipstepError)) throw error
      gaps.push(
        `Cannot list ${qualifiedName(resource)}${namespace ? ` in ${namespace}` : ''}: ${messageWithHint(error)}`,
      )
    }
  })
  return { complete: gaps.length === 0, scanned, gaps }
}

export function resolveKinds(
  discovery: Discovery,
  { kinds = [], namespaces = [] }: Selection,
): { resources: Resource[]; gaps: string[] } {
  const gaps: string[] = []
  const inScope = (resources: Resource[]): Resource[] =>
    resources.filter(({ namespaced }) => namespaced || namespaces.length === 0)
  const resolve = (kind: string): Resource[] => {
    if (kind === 'all') {
      gaps.push(
        ...discovery.unavailable.map(
          (version) => `The API ${version} is down. See \`kubectl get apiservices\`.`,
        ),
      )
      return inScope(discovery.patchable())
    }
    try {
      return [discovery.named(kind)]
    } catch (error) {
      // If every API is up, the kind is misspelt, and the scan should not start.
      if (discovery.unavailable.length === 0) throw error
      gaps.push(messageWithHint(error))
      return []
    }
  }
  const named = kinds.flatMap((list) => list.split(',')).flatMap(resolve)
  const resources = kinds.length > 0 ? named : inScope(['crd', 'configmap'].flatMap(resolve))
  return {
    resources: [...new Map(resources.map((resource) => [qualifiedName(resource), resource])).values()],
    gaps,
  }
}
