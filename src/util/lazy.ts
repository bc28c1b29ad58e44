/** Computes a value when it is first asked for, and only once. */
export function lazy<T>(compute: () => T): () => T {
  // The function is let go afterwards, and with it whatever the value was made from.
  let state: { value: T } | (() => T) = compute
  return () => {
    if (typeof state === 'function') state = { value: state() }
    return state.value
  }
}

/** Computes the value of each key once. */
export function cached<Key, T>(
  cache: { get(key: Key): T | undefined; set(key: Key, value: T): unknown },
  key: Key,
  compute: () => NoInfer<T>,
): T {
  const value = cache.get(key) ?? compute()
  cache.set(key, value)
  return value
}
