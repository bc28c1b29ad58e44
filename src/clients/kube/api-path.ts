export interface ApiPath {
  apiVersion: string
  plural: string
  /** These are '' where the path has none. */
  namespace: string
  name: string
  subresource: string
}

const SHAPE = /^\/(?:api|apis\/([^/]+))\/([^/]+)(?:\/namespaces\/([^/]+))?\/([^/]+)(?:\/([^/]+))?(?:\/(.+))?$/

/** Undefined unless it is the path of an object, of one of its subresources, or of a collection. */
export function parseApiPath(path: string): ApiPath | undefined {
  const [, group, version, namespace = '', plural, name = '', subresource = ''] =
    SHAPE.exec(decodeURIComponent(path)) ?? []
  if (!version || !plural) return undefined
  return { apiVersion: group ? `${group}/${version}` : version, plural, namespace, name, subresource }
}
