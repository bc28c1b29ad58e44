// The grammar of an image reference, by which the kubelet parses it before any pull.

const LABEL = '[a-zA-Z0-9]+(?:-+[a-zA-Z0-9]+)*'
const REGISTRY = new RegExp(`^(?:${LABEL}(?:\\.${LABEL})*|\\[[a-fA-F0-9:]+\\])(?::\\d+)?$`)
const PATH_PART = /^[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*$/
const TAG = /^\w[\w.-]{0,127}$/
const DIGEST = /^(?:sha256:[a-f0-9]{64}|sha384:[a-f0-9]{96}|sha512:[a-f0-9]{128})$/
const MOST_PATH_LENGTH = 255

/** Returns an image's name without registry or tag: `postgres` for `docker.io/library/postgres:15`. */
export function imageBaseName(image: string): string {
  return partsOf(image).name.split('/').at(-1) ?? ''
}

export function imageTagOf(image: string): string | undefined {
  return partsOf(image).tag
}

/** Says what keeps an image reference from being parsed, or returns undefined if it is valid. */
export function imageFaultOf(image: string): string | undefined {
  const { name, tag, digest } = partsOf(image)
  if (tag !== undefined && !TAG.test(tag)) return `its tag is ${tag ? 'malformed' : 'empty'}`
  if (digest !== undefined && !DIGEST.test(digest)) return `its digest is ${digest ? 'malformed' : 'empty'}`
  return nameFaultOf(name)
}

function nameFaultOf(name: string): string | undefined {
  const [first = '', ...rest] = name.split('/')
  const path = rest.length > 0 && REGISTRY.test(first) ? rest : [first, ...rest]
  if (path.includes('')) return 'a part of its name is empty'
  if (!path.every((it) => PATH_PART.test(it.toLowerCase()))) return 'its name is malformed'
  if (!path.every((it) => PATH_PART.test(it))) return 'its name has capital letters'
  return path.join('/').length > MOST_PATH_LENGTH ? 'its name is too long' : undefined
}

function partsOf(image: string): { name: string; tag?: string; digest?: string } {
  const [tagged = '', ...digests] = image.split('@')
  const colon = tagged.indexOf(':', tagged.lastIndexOf('/') + 1)
  return {
    name: colon < 0 ? tagged : tagged.slice(0, colon),
    tag: colon < 0 ? undefined : tagged.slice(colon + 1),
    digest: digests.length > 0 ? digests.join('@') : undefined,
  }
}
