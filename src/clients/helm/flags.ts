import { type Helm, supports } from './binary.ts'

export interface HelmFlag {
  name: string
  value?: string
}

// The flags whose value may itself start with a dash. Any other takes the next word only if that does not.
const TAKES_ANY_WORD =
  /^--(set.*|post-renderer-args|description|password|username|suppress-output-line-regex)$/

/** The flags of an argument list. Each argument stays whole, whatever spaces or dashes it holds. */
export function parseArgv(argv: string[]): HelmFlag[] {
  return parseArgvWithPositions(argv).map(({ flag }) => flag)
}

/** Parses an argument list into flags, each with the index of its first word. */
export function parseArgvWithPositions(argv: string[]): { flag: HelmFlag; at: number }[] {
  const found: { flag: HelmFlag; at: number }[] = []
  for (const [at, word] of argv.entries()) {
    const last = found.at(-1)?.flag
    const isFlag = word.startsWith('-')
    if (last && last.value === undefined && (!isFlag || TAKES_ANY_WORD.test(last.name))) last.value = word
    else if (isFlag) found.push({ flag: splitFlag(word), at })
  }
  return found
}

/** The value of a flag's last mention, which is the one that counts. */
export function flagValue(flags: HelmFlag[], name: string): string | undefined {
  return flags.findLast((flag) => flag.name === name)?.value
}

function splitFlag(word: string): HelmFlag {
  const [name = '', ...value] = word.split('=')
  return value.length > 0 ? { name, value: value.join('=') } : { name }
}

/**
 * Reads `--sync-args`, `syncArgs` and `args` as helmfile does: it splits at spaces alone, knows no quoting, and drops a
 * word that follows no bare flag. It is not for an argument list, which has been split already.
 */
export function parseHelmfileArgs(args: string[]): { flags: HelmFlag[]; mangled: string[] } {
  const flags: HelmFlag[] = []
  const mangled = new Set<string>()
  for (const word of args.join(' ').split(' ').filter(Boolean)) {
    const last = flags.at(-1)
    if (word.startsWith('-')) flags.push(splitFlag(word))
    else if (last && last.value === undefined) last.value = word
    else mangled.add(last?.name ?? word)
  }
  for (const { name, value } of flags)
    if (value === '' || /\s|^["']/.test(value ?? '') || /\s/.test(name)) mangled.add(name)
  return { flags, mangled: [...mangled] }
}

export function formatFlag({ name, value }: HelmFlag): string {
  return value === undefined ? name : `${name}=${value}`
}

export function formatFlags(flags: HelmFlag[]): string {
  return flags.map(formatFlag).join(' ')
}

export function maskSecretFlags(text: string): string {
  return text.replace(/(--(?:state-values-)?set[\w-]*|--password|--kube-token)=\S+/g, '$1=***')
}

/** Whether a boolean flag, which may have several names, ends up on. The last mention wins. */
export function isFlagOn(flags: HelmFlag[], ...names: string[]): boolean {
  const last = flags.findLast(({ name }) => names.includes(name))
  return last !== undefined && !/^(false|f|0)$/i.test(last.value ?? '')
}

/** The flags that change what a chart renders, and so must reach `helm template` too. */
export function valueFlags(flags: HelmFlag[]): HelmFlag[] {
  return flags.filter(({ name }) =>
    /^(--set.*|--values|-f|--post-renderer.*|--skip-schema-validation)$/.test(name),
  )
}

export interface SyncChoices {
  helm: Pick<Helm, 'version' | 'major'>
  forceConflicts: boolean
  /** shipstep has created the namespaces, so Helm must not apply its empty ones over them. */
  namespacesExist: boolean
  /** HELM_QPS is set, so shipstep must add no --qps, which would override it. */
  hasOwnRate?: boolean
}

/** The value of `--sync-args`. It replaces the file's own `syncArgs`, so those have to be in `given`. */
export function syncFlags(given: HelmFlag[], choices: SyncChoices): HelmFlag[] {
  const { helm, forceConflicts, namespacesExist, hasOwnRate } = choices
  const serverSide = helm.major >= 4
  const setsRate = !hasOwnRate && !given.some(({ name }) => name === '--qps') && supports(helm, '3.14.0')
  return [
    ...(setsRate ? [{ name: '--qps', value: '20' }] : []),
    ...given.filter(({ name }) => name !== '--server-side'),
    // `--server-side` needs an explicit `true`. Bare, it takes the next word, and `auto` leaves a Helm 3 release
    // client-side.
    ...(serverSide ? [{ name: '--server-side', value: 'true' }] : []),
    ...(serverSide && forceConflicts ? [{ name: '--force-conflicts' }] : []),
    ...(namespacesExist ? [{ name: '--create-namespace', value: 'false' }] : []),
  ]
}
