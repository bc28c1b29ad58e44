import { mkdir, mkdtemp, readdir, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import validVersion from 'semver/functions/valid.js'
import { findHelm, runReadOnlyHelm } from '../../../../clients/helm/binary.ts'
import { withPinnedEnv } from '../../../../clients/kube/child-env.ts'
import { tryParseYaml } from '../../../../objects/manifests/yaml.ts'
import { listAt, textAt } from '../../../../objects/value-at.ts'
import type { Session } from '../../../../state/session.ts'
import type { ChildResult } from '../../../../util/child.ts'
import { cached, lazy } from '../../../../util/lazy.ts'
import { extractError, NotFollowed, withoutLogins } from '../not-followed.ts'
import { readTextFile, Tree } from './tree.ts'
import { schemasMayReferOut } from './value-schemas.ts'

// Argo CD's own limit on each of its commands.
const LIMIT_MS = 90_000
const IS_WEB = /^https?:\/\//
const IS_LOOPBACK = /^oci:\/\/(localhost|127\.0\.0\.1|\[::1\])[:/]/
const LOGIN_ADVICE = 'If it needs a login, use `helm repo add` or `helm registry login` first.'

/**
 * Pulls and renders charts with Helm and the user's logins. That Helm reaches no cluster, has no plugins, and leaves
 * the user's list of repositories alone.
 */
export class ChartClient {
  readonly #session: Session
  readonly #scratch: () => Promise<string>
  readonly #binary: string | undefined
  readonly #pulled = new Map<string, Promise<string>>()
  readonly #indexes = new Map<string, Promise<Repositories>>()
  readonly #built = new Map<string, Promise<void>>()
  readonly #known = lazy(() => this.#readKnownRepositories())

  /** `binary` is the Helm of the helmfile, if there is one. */
  constructor(session: Session, scratch: () => Promise<string>, binary: string | undefined) {
    this.#session = session
    this.#scratch = scratch
    this.#binary = binary
  }

  /** Pulls a chart from a Helm repository, or from an OCI registry if the URL has no scheme or `oci://`. */
  async pull(url: string, chart: string | undefined, version: string): Promise<Tree> {
    if (!validVersion(version))
      throw new NotFollowed(
        `its chart's version, ${version || 'the newest'}, is a range`,
        'Name one version.',
      )
    const key = JSON.stringify([url, chart, version])
    return new Tree(await cached(this.#pulled, key, () => this.#download(url, chart, version)), version)
  }

  /** Runs `helm template`. As in Argo CD, dependencies are fetched only if Helm misses one. */
  async template(tree: Tree, folder: string, name: string, flags: string[]): Promise<string> {
    const render = async (): Promise<ChildResult> => {
      const guard = (await schemasMayReferOut(folder)) ? ['--skip-schema-validation'] : []
      return this.#helm(['template', ...flags, ...guard, '--', name, folder])
    }
    await this.#built.get(folder)
    let result = await render()
    if (result.exitCode !== 0 && result.stderr.includes('but missing in charts')) {
      await cached(this.#built, folder, () => this.#buildDependencies(tree, folder))
      result = await render()
    }
    if (result.exitCode === 0) return result.stdout
    throw new NotFollowed(
      `Helm cannot render its chart: ${extractError(result.stderr).replaceAll(`${tree.root}/`, '')}`,
      'Argo CD will most likely fail in the same way. Fix the chart or its values.',
    )
  }

  /** Writes values to a private file with a plain name, since they may be secret, and Helm splits a path at commas. */
  async writePrivateFile(content: string | Buffer): Promise<string> {
    const file = join(await this.#folder(), 'values')
    await writeFile(file, content)
    return file
  }

  async #download(url: string, chart: string | undefined, version: string): Promise<string> {
    const folder = await this.#folder()
    const { names, env } = IS_WEB.test(url) ? await this.#fetchRepositoryIndexes([url]) : NO_REPOSITORIES
    const reference = [names[0] ?? registryOf(url), ...(chart ? [chart] : [])].join('/')
    const pull = (...flags: string[]): Promise<ChildResult> =>
      this.#helm(
        ['pull', `--version=${version}`, '--untar', `--destination=${folder}`, ...flags, '--', reference],
        env,
      )
    let result = await pull()
    // Argo CD keeps the plain-HTTP setting in a Secret, which shipstep does not read. As with Docker, only a loopback
    // registry may do without TLS.
    if (result.exitCode !== 0 && IS_LOOPBACK.test(reference)) result = await pull('--plain-http')
    const unpacked = await readdir(folder, { withFileTypes: true })
    const root = unpacked.find((it) => it.isDirectory() && !/\.tgz$|:/.test(it.name))
    if (result.exitCode === 0 && root) return join(folder, root.name)
    throw new NotFollowed(
      `Helm cannot pull ${[chart, version].filter(Boolean).join(' ')} from ${withoutLogins(url)}: ${extractError(result.stderr)}`,
      `Check its name and version. ${LOGIN_ADVICE}`,
    )
  }

  async #buildDependencies(tree: Tree, folder: string): Promise<void> {
    const files = ['Chart.yaml', 'Chart.lock', 'requirements.yaml', 'requirements.lock']
    const texts = await Promise.all(files.map((name) => readTextFile(join(folder, name))))
    const urls = texts
      .flatMap((text) => listAt(tryParseYaml(text), ['dependencies']))
      .flatMap((dependency) => textAt(dependency, ['repository']) ?? [])
    for (const url of urls.filter((it) => it.startsWith('file://'))) {
      if (url.startsWith('file:///')) throw new NotFollowed(`the dependency ${url} is outside its repository`)
      tree.resolve(url.slice('file://'.length), folder)
    }
    const { env } = await this.#fetchRepositoryIndexes(urls.filter((it) => IS_WEB.test(it)))
    const { exitCode, stderr } = await this.#helm(
      ['dependency', 'build', '--skip-refresh', '--', folder],
      env,
    )
    if (exitCode !== 0)
      throw new NotFollowed(
        `Helm cannot fetch its chart's dependencies: ${extractError(stderr)}`,
        LOGIN_ADVICE,
      )
  }

  /**
   * Builds a private repository list with only these URLs, and fetches their indexes. `helm pull --repo` would not use
   * the user's login.
   */
  #fetchRepositoryIndexes(all: string[]): Promise<Repositories> {
    const urls = [...new Set(all.map(withoutTrailingSlash))]
    return cached(this.#indexes, urls.join(' '), async () => {
      const [known, folder] = [await this.#known(), await this.#folder()]
      const repositories = urls.map((url, index) => ({
        ...known.find((it) => withoutTrailingSlash(textAt(it, ['url']) ?? '') === url),
        name: `repository${index}`,
        url,
      }))
      const env = {
        HELM_REPOSITORY_CONFIG: await this.writePrivateFile(JSON.stringify({ repositories })),
        HELM_REPOSITORY_CACHE: folder,
      }
      const update = urls.length > 0 ? await this.#helm(['repo', 'update'], env) : undefined
      const failure = /Unable to get an update.*\n\s*(.*)/.exec(`${update?.stdout}${update?.stderr}`)?.[1]
      if (update && (failure || update.exitCode !== 0))
        throw new NotFollowed(
          `Helm cannot read ${withoutLogins(urls.join(' and '))}: ${extractError(failure ?? update.stderr)}`,
          LOGIN_ADVICE,
        )
      return { names: repositories.map(({ name }) => name), env }
    })
  }

  async #readKnownRepositories(): Promise<object[]> {
    const { stdout: file } = await this.#helm(['env', 'HELM_REPOSITORY_CONFIG'])
    return listAt(tryParseYaml(await readTextFile(file)), ['repositories']) as object[]
  }

  async #helm(args: string[], variables: NodeJS.ProcessEnv = {}): Promise<ChildResult> {
    const { env, helmfile, signal } = this.#session
    const binary = this.#binary ?? findHelm(helmfile.helmBinary ?? 'helm', '.', env)
    const noPlugins = join(await this.#scratch(), 'no-plugins')
    await mkdir(noPlugins, { recursive: true })
    const limit = AbortSignal.timeout(LIMIT_MS)
    return withPinnedEnv(undefined, { ...env, ...variables, HELM_PLUGINS: noPlugins }, (own) =>
      runReadOnlyHelm(binary, args, { env: own, signal: AbortSignal.any([signal(), limit]) }),
    ).catch((error: unknown) => {
      throw limit.aborted ? new NotFollowed(`\`helm ${args[0]}\` did not end in ${LIMIT_MS / 1000} s`) : error
    })
  }

  async #folder(): Promise<string> {
    return mkdtemp(join(await this.#scratch(), 'helm-'))
  }
}

interface Repositories {
  names: string[]
  env: NodeJS.ProcessEnv
}

const NO_REPOSITORIES: Repositories = { names: [], env: {} }

function registryOf(url: string): string {
  const address = withoutTrailingSlash(url.replace(/^oci:\/\//, ''))
  if (address.includes('://')) throw new NotFollowed(`${withoutLogins(url)} would need a Helm plugin`)
  return `oci://${address}`
}

function withoutTrailingSlash(url: string): string {
  return url.replace(/\/+$/, '')
}
