import { hasStatus } from '../../src/clients/kube/api-error.ts'
import { collectionPath, objectPath } from '../../src/clients/kube/resource.ts'

/** As `kubectl get WHAT -o json --ignore-not-found`. A start of kubectl for each look would cost a tenth of the suite's time. */
export function readerOf(kube) {
  let discovery
  const resourceNamed = async (kind: string) => {
    // A custom kind's versions come and go.
    if (kind.includes('.') || !discovery?.lookUp(kind)) discovery = await kube.discover()
    return discovery.named(kind)
  }
  const fetch = (path: string, query = {}) =>
    kube.request({ method: 'GET', path, query }).catch((error) => {
      if (!hasStatus(error, 404)) throw error
    })

  return async (what: string, namespace: string) => {
    const [, kinds, name, labelSelector = ''] = /^([^/ ]+)(?:\/(\S+))?(?: -l (\S+))?$/.exec(what)
    if (name) return fetch(objectPath(await resourceNamed(kinds), { namespace, name }))
    const items = []
    for (const it of kinds.split(',')) {
      const resource = await resourceNamed(it)
      const list = await fetch(collectionPath(resource, namespace), { labelSelector })
      items.push(
        ...list.items.map((item) => ({ apiVersion: resource.apiVersion, kind: resource.kind, ...item })),
      )
    }
    return items.length > 0 ? { items } : undefined
  }
}
