export const SYNC_OPTIONS_ANNOTATION = 'argocd.argoproj.io/sync-options'
export const TRACKING_ANNOTATION = 'argocd.argoproj.io/tracking-id'

export type ApplyMode = 'client-side' | 'server-side' | 'replace'

/** The sync options that an object carries. Argo CD trims them, then matches them exactly. */
export function ownSyncOptions(annotations: Record<string, string> = {}): string[] {
  return (annotations[SYNC_OPTIONS_ANNOTATION] ?? '')
    .split(',')
    .map((option) => option.trim())
    .filter((option) => option !== '')
}

/** Returns the value of the first sync option with this name, such as `false` for `Prune=false`. */
export function syncOptionValue(options: readonly string[], name: string): string | undefined {
  return options.find((option) => option.startsWith(`${name}=`))?.slice(name.length + 1)
}

/** How Argo CD writes an object, given its Application's options. On the live object only Replace counts. */
export function applyMode(
  syncOptions: readonly string[],
  desiredAnnotations?: Record<string, string>,
  liveAnnotations?: Record<string, string>,
): ApplyMode {
  const own = ownSyncOptions(desiredAnnotations)
  const options = [...syncOptions, ...own]
  if ([...options, ...ownSyncOptions(liveAnnotations)].includes('Replace=true')) return 'replace'
  if (own.includes('ServerSideApply=false')) return 'client-side'
  return options.includes('ServerSideApply=true') ? 'server-side' : 'client-side'
}
