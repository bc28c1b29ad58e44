import { NotFollowed } from '../not-followed.ts'
import type { HelmSpec } from '../spec.ts'

/** What Argo CD's repo server is told about the destination cluster. */
export interface Capabilities {
  namespace: string
  kubeVersion: string
  /** The served kinds, each as `group/version/Kind`. */
  kinds: string[]
}

/** Private copies of the files that a source names. */
export interface ValueFiles {
  /** The values files in their order, with the inline values last. */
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
      escapeSetValue(expandVariables(value, variables)),
    ]),
  )
  const apiVersions = helm.apiVersions?.length
    ? helm.apiVersions
    : [...new Set(cluster.kinds.flatMap((kind) => [kind.slice(0, kind.lastIndexOf('/')), kind]))]
  return [
    ...(namespace ? [`--namespace=${namespace}`] : []),
    `--kube-version=${/\d+\.\d+(\.\d+)?/.exec(helm.kubeVersion || cluster.kubeVersion)?.[0] ?? helm.kubeVersion}`,
    ...[...parameters].map((pair) => pair.join('=')),
    ...files.parameters.map(({ name, file }) => `--set-file=${checkedFileKey(name)}=${escapeSetValue(file)}`),
    ...files.values.map((file) => `--values=${file}`),
    ...apiVersions.map((it) => `--api-versions=${it}`),
    ...(helm.skipCrds ? [] : ['--include-crds']),
    ...(helm.skipSchemaValidation ? ['--skip-schema-validation'] : []),
    ...(helm.skipTests ? ['--skip-tests'] : []),
  ]
}

/** Expands `$NAME` and `${NAME}` with Argo CD's build variables. This process's environment is never used. */
export function expandVariables(text: string, variables: Variables): string {
  return text.replace(
    /\$(?:\{([^}]*)\}|([*#$@!?\d-])|(\w+))/g,
    (_, ...[braced, special, plain]: string[]) => {
      const name = braced ?? special ?? plain ?? ''
      return name === '$' ? name : Object.hasOwn(variables, name) ? (variables[name] ?? '') : ''
    },
  )
}

/** Escapes the commas in a `--set` value, unless it is a list in braces. */
function escapeSetValue(value: string): string {
  return /^\{.*\}$/s.test(value) ? value : value.replace(/(?<!\\),/g, '\\,')
}

/** Refuses a `--set-file` key with a comma or an equals sign, through which it could name another file. */
function checkedFileKey(name: string): string {
  if (/[=,]/.test(name))
    throw new NotFollowed(`the name of its file parameter ${name} has a comma or an equals sign`)
  return name
}
