import type { Helm } from './binary.ts'
import { supports } from './binary.ts'

/** A Helm flag, as helmfile reads it from `--sync-args`, `syncArgs` and `args`. */
export interface Flag {
  name: string
  value?: string
}

/** helmfile splits at spaces alone, knows no quoting, and drops a word that follows no bare flag. */
export function parseFlags(args: string[]): { flags: Flag[]; mangled: string[] } {
  const flags: Flag[] = []
  const mangled = new Set<string>()
  for (const word of args.join(' ').split(' ').filter(Boolean)) {
    const last = flags.at(-1)
    const [name = '', ...value] = word.split('=')
    if (word.startsWith('-')) flags.push(value.length > 0 ? { name, value: value.join('=') } : { name })
    else if (last && last.value === undefined) last.value = word
    else mangled.add(last?.name ?? word)
  }
  for (const { name, value } of flags)
    if (value === '' || /\s|^["']/.test(value ?? '') || /\s/.test(name)) mangled.add(name)
  return { flags, mangled: [...mangled] }
}

export function formatFlag({ name, value }: Flag): string {
  return value === undefined ? name : `${name}=${value}`
}

export function formatFlags(flags: Flag[]): string {
  return flags.map(formatFlag).join(' ')
}

export function maskSecretFlags(text: string): string {
  return text.replace(/(--(?:state-values-)?set[\w-]*|--password|--kube-token)=\S+/g, '$1=***')
}

/** Whether a boolean flag, which may have several names, ends up on. The last mention wins. */
export function isOn(flags: Flag[], ...names: string[]): boolean {
  const last = flags.findLast(({ name }) => names.includes(name))
  return last !== undefined && !/^(false|f|0)$/i.test(last.value ?? '')
}

/** The flags that change what a chart renders, and so must reach `helm template` too. */
export function valueFlags(flags: Flag[]): Flag[] {
  return flags.filter(({ name }) =>
    /^(--set.*|--values|-f|--post-renderer.*|--skip-schema-validation)$/.test(name),
  )
}

export interface SyncChoices {
  helm: Pick<Helm, 'version' | 'major'>
  forceConflicts: boolean
  /** shipstep has created the namespaces, so Helm must not apply its empty ones over them. */
  namespacesExist: boolean
}

/** The value of `--sync-args`. It replaces the file's own `syncArgs`, so those have to be in `given`. */
export function syncFlags(given: Flag[], { helm, forceConflicts, namespacesExist }: SyncChoices): Flag[] {
  const serverSide = helm.major >= 4
  return [
    ...(given.some(({ name }) => name === '--qps') || !supports(helm, '3.14.0')
      ? []
      : [{ name: '--qps', value: '20' }]),
    ...given.filter(({ name }) => name !== '--server-side'),
    // Bare, it eats the next word. `auto` leaves a Helm 3 release client-side, and still exits 0.
    ...(serverSide ? [{ name: '--server-side', value: 'true' }] : []),
    ...(serverSide && forceConflicts ? [{ name: '--force-conflicts' }] : []),
    ...(namespacesExist ? [{ name: '--create-namespace', value: 'false' }] : []),
  ]
}
