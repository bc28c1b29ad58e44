import { NotFollowed } from './not-followed.ts'
import type { HelmSpec } from './spec.ts'

/** What the repo server knows beside a source. */
export interface Capabilities {
  namespace: string
  kubeVersion: string
  /** Each as `group/version/Kind`. */
  kinds: string[]
}

/** Private copies of the files that a source names. */
export interface ValueFiles {
  /** In their order, with the inline values last. */
  values: string[]
  parameters: { name: string; file: string }[]
}

export type Variables = Record<string, string>

/** The flags that Argo CD gives `helm template`. Each is one word, so that no value can pass for another flag. */
export function templateFlags(
  helm: HelmSpec,
  files: ValueFiles,
  cluster: Capabilities,
  variables: Variables,
): string[] {
  const namespace = helm.namespace || cluster.namespace
  const parameters = new Map(
    helm.parameters?.map(({ name, value = '', forceString }) => [
      `${forceString ? '--set-string' : '--set'}=${name}`,
      escaped(expanded(value, variables)),
    ]),
  )
  const apiVersions = helm.apiVersions?.length
    ? helm.apiVersions
    : [...new Set(cluster.kinds.flatMap((kind) => [kind.slice(0, kind.lastIndexOf('/')), kind]))]
  return [
    ...(namespace ? [`--namespace=${namespace}`] : []),
    `--kube-version=${/\d+\.\d+(\.\d+)?/.exec(helm.kubeVersion || cluster.kubeVersion)?.[0] ?? helm.kubeVersion}`,
    ...[...parameters].map((pair) => pair.join('=')),
    ...files.parameters.map(({ name, file }) => `--set-file=${keyOfFile(name)}=${escaped(file)}`),
    ...files.values.map((file) => `--values=${file}`),
    ...apiVersions.map((it) => `--api-versions=${it}`),
    ...(helm.skipCrds ? [] : ['--include-crds']),
    ...(helm.skipSchemaValidation ? ['--skip-schema-validation'] : []),
    ...(helm.skipTests ? ['--skip-tests'] : []),
  ]
}

/** Only Argo CD's own variables have a value, and never one of this process. */
export function expanded(text: string, variables: Variables): string {
  return text.replace(
    /\$(?:\{([^}]*)\}|([*#$@!?\d-])|(\w+))/g,
    (_, ...[braced, special, plain]: string[]) => {
      const name = braced ?? special ?? plain ?? ''
      return name === '$' ? name : Object.hasOwn(variables, name) ? (variables[name] ?? '') : ''
    },
  )
}

/** Braces make a list. Elsewhere a comma would start another parameter. */
function escaped(value: string): string {
  return /^\{.*\}$/s.test(value) ? value : value.replace(/(?<!\\),/g, '\\,')
}

/** With one of these in it, a name could bring a path of its own. */
function keyOfFile(name: string): string {
  if (/[=,]/.test(name))
    throw new NotFollowed(`the name of its file parameter ${name} has a comma or an equals sign`)
  return name
}
