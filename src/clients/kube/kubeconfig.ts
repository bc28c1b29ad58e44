import { dirname, resolve } from 'node:path'
import { parseDocument } from 'yaml'
import { z } from 'zod'
import { ShipstepError } from '../../util/errors.ts'

const text = z.string().nullish()

// The schemas keep unknown keys, so that helmfile gets the kubeconfig's entries whole.
const clusterSchema = z.looseObject({
  server: text,
  'certificate-authority': text,
  'certificate-authority-data': text,
  'insecure-skip-tls-verify': z.boolean().nullish(),
  'tls-server-name': text,
  'proxy-url': text,
  extensions: z.array(z.looseObject({ name: z.string(), extension: z.unknown() })).nullish(),
})
const execSchema = z.looseObject({
  apiVersion: z.string(),
  command: z.string(),
  args: z.array(z.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: z.string() })).nullish(),
  interactiveMode: text,
  provideClusterInfo: z.boolean().nullish(),
  installHint: text,
})
const userSchema = z.looseObject({
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  exec: execSchema.nullish(),
  'auth-provider': z
    .looseObject({ name: z.string(), config: z.record(z.string(), z.unknown()).nullish() })
    .nullish(),
  as: text,
  'as-uid': text,
  'as-groups': z.array(z.string()).nullish(),
  'as-user-extra': z.record(z.string(), z.array(z.string())).nullish(),
})
const contextSchema = z.object({ cluster: text, user: text, namespace: text })
const kubeconfigSchema = z.object({
  'current-context': text,
  clusters: z.array(z.object({ name: z.string(), cluster: clusterSchema.nullish() })).nullish(),
  users: z.array(z.object({ name: z.string(), user: userSchema.nullish() })).nullish(),
  contexts: z.array(z.object({ name: z.string(), context: contextSchema.nullish() })).nullish(),
})

export type Kubeconfig = z.infer<typeof kubeconfigSchema> & { file: string }
export type ExecPlugin = z.infer<typeof execSchema>

/** One context, resolved once. Nothing that happens to the kubeconfig later can move a run elsewhere. */
export interface PinnedContext {
  name: string
  namespace: string
  cluster: z.infer<typeof clusterSchema> & { server: string }
  user: z.infer<typeof userSchema>
  /** The file and the index of the kubeconfig's user entry, where refreshed tokens are saved. */
  userSource?: { file: string; index: number }
}

/** Reads one file, with its relative paths made absolute. Errors never quote it: it holds tokens. */
export function parseKubeconfig(content: string, file: string): Kubeconfig {
  const hint = 'Fix it, or name another with --kubeconfig.'
  const document = parseDocument(content, { uniqueKeys: false, merge: true })
  const [syntax] = document.errors
  if (syntax)
    throw new ShipstepError(`${file}:${syntax.linePos?.[0].line}: the kubeconfig is not valid YAML`, hint)
  const { data, error } = kubeconfigSchema.safeParse(document.toJS() ?? {})
  if (error) {
    const where = error.issues[0]?.path.join('.') || 'top level'
    throw new ShipstepError(`${file} is not a kubeconfig: ${where}: ${error.issues[0]?.message}`, hint)
  }
  const config = { ...data, file }
  makePathsAbsolute(config)
  return config
}

function makePathsAbsolute({ file, clusters, users }: Kubeconfig): void {
  const absolute = (path: string): string => resolve(dirname(file), path)
  for (const { cluster } of clusters ?? []) {
    if (cluster) cluster['certificate-authority'] &&= absolute(cluster['certificate-authority'])
  }
  for (const { user } of users ?? []) {
    if (!user) continue
    for (const key of ['tokenFile', 'client-certificate', 'client-key'] as const)
      user[key] &&= absolute(user[key])
    if (user.exec?.command.includes('/')) user.exec.command = absolute(user.exec.command)
  }
}

/** Merges as kubectl does: the first file to set a value or to use a name wins. */
export function selectContext(configs: Kubeconfig[], wanted: string | undefined): PinnedContext {
  const contexts = configs.flatMap((config) => config.contexts ?? [])
  const choose = `Pass --context with one of: ${[...new Set(contexts.map(({ name }) => name))].join(', ')}.`
  const name = wanted || configs.map((config) => config['current-context']).find(Boolean)
  if (!name) throw new ShipstepError('The kubeconfig has no current context', choose)
  const context = contexts.find((entry) => entry.name === name)?.context
  if (!context) throw new ShipstepError(`The kubeconfig has no context "${name}"`, choose)

  const dangling = (what: string): ShipstepError =>
    new ShipstepError(`Context "${name}" names ${what}`, 'Check it with `kubectl config view`.')
  const clusters = configs.flatMap((config) => config.clusters ?? [])
  const cluster = clusters.find((entry) => entry.name === context.cluster)?.cluster
  if (!cluster?.server) throw dangling(`cluster "${context.cluster}", for which the kubeconfig has no server`)
  const server = cluster.server.includes('://') ? cluster.server : `https://${cluster.server}`
  if (!URL.canParse(server)) throw dangling(`cluster "${context.cluster}", whose server is not a URL`)
  const user = configs
    .flatMap(({ users, file }) =>
      (users ?? []).map((entry, index) => ({ ...entry, source: { file, index } })),
    )
    .find((entry) => entry.name === context.user)
  if (context.user && !user) throw dangling(`user "${context.user}", whom the kubeconfig lacks`)
  return {
    name,
    namespace: context.namespace || 'default',
    cluster: { ...cluster, server },
    user: user?.user ?? {},
    userSource: user?.source,
  }
}
