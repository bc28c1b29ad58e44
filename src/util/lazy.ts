/** Computes a value when it is first asked for, and only once. */
export function lazy<T>(compute: () => T): () => T {
  let computed: { value: T } | undefined
  return () => {
    computed ??= { value: compute() }
    return computed.value
  }
}

/** Computes the value of each key once. */
export function cached<T>(cache: Map<string, T>, key: string, compute: () => T): T {
  const value = cache.get(key) ?? compute()
  cache.set(key, value)
  return value
}
