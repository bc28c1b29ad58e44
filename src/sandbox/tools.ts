import { existsSync } from 'node:fs'
import { copyFile, mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises'
import { homedir } from 'node:os'
import { dirname, join, resolve } from 'node:path'
import { execa } from 'execa'
import { codeOf, ShipstepError } from '../errors.ts'
import type { Log } from '../log.ts'

interface Environment {
  packages: string[]
  /** By the names that they get here. */
  programs: Record<string, string>
}

const ETCD = 'etcd=3.4.16'
const DEFAULT_MINOR = '1.34'
// Two conda environments, because both Helms are called `helm`.
const ENVIRONMENTS: Environment[] = [
  {
    packages: [
      ETCD,
      'kubernetes-server=1.34.3',
      'kubernetes-client=1.34.3',
      'kubernetes-helm=4.2.0',
      'helmfile=1.5.2',
      'kustomize=5.8.1',
    ],
    programs: {
      etcd: 'etcd',
      'kube-apiserver': 'kube-apiserver',
      'kube-controller-manager': 'kube-controller-manager',
      kubectl: 'kubectl',
      helm: 'helm',
      helmfile: 'helmfile',
      kustomize: 'kustomize',
    },
  },
  { packages: ['kubernetes-helm=3.19.0'], programs: { helm3: 'helm' } },
]
// A module's tests can do without kube-controller-manager and kustomize.
const PROGRAMS = ['etcd', 'kube-apiserver', 'kubectl', 'helm', 'helm3', 'helmfile']
const PINS = ENVIRONMENTS.flatMap(({ packages }) => packages.map((pin) => pin.split('=')[1])).join('_')
const OWN_FOLDER = `a folder that holds ${PROGRAMS.join(', ')} (helm is Helm 4, helm3 is Helm 3)`

/** The folder of real binaries: SHIPSTEP_TEST_BIN, or a cache that is filled on first use. */
export async function findTools(): Promise<string> {
  const own = process.env.SHIPSTEP_TEST_BIN
  if (own) {
    const missing = PROGRAMS.filter((program) => !existsSync(join(own, program)))
    if (missing.length === 0) return resolve(own)
    throw new ShipstepError(`${own} lacks ${missing.join(', ')}. Set SHIPSTEP_TEST_BIN to ${OWN_FOLDER}.`)
  }
  const cache = resolve('.cache', 'shipstep', PINS)
  if (existsSync(cache)) return cache
  const installer = await findInstaller(`set SHIPSTEP_TEST_BIN to ${OWN_FOLDER}`)
  console.error(`Installing ${PROGRAMS.join(', ')} from conda-forge into ${dirname(cache)}`)
  await install(installer, cache, ENVIRONMENTS)
  return cache
}

export function hasControllerManager(binaries: string): boolean {
  return existsSync(join(binaries, 'kube-controller-manager'))
}

/** The folder of a control plane's binaries: the user's own, or else this minor version from conda-forge. */
export async function findServerBinaries(
  minor: string | undefined,
  env: NodeJS.ProcessEnv,
  log: Log,
  signal: AbortSignal,
): Promise<string> {
  const variable = ['KUBEBUILDER_ASSETS', 'SHIPSTEP_TEST_BIN'].find((name) => env[name])
  const advice =
    'set KUBEBUILDER_ASSETS to a folder that holds etcd, kube-apiserver and kube-controller-manager'
  if (variable) {
    const own = resolve(env[variable] ?? '')
    const missing = ['etcd', 'kube-apiserver'].filter((program) => !existsSync(join(own, program)))
    if (missing.length === 0) return own
    throw new ShipstepError(
      `${variable} names ${own}, which lacks ${missing.join(' and ')}`,
      `Unset it, or ${advice}.`,
    )
  }
  const version = minor ?? DEFAULT_MINOR
  const cache = join(env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'shipstep', `kubernetes-${version}`)
  if (existsSync(cache)) return cache
  const installer = await findInstaller(advice)
  log.info(
    `Fetching etcd and the servers of Kubernetes ${version} from conda-forge into ${cache}, with ${installer}`,
  )
  const programs = Object.fromEntries(
    ['etcd', 'kube-apiserver', 'kube-controller-manager'].map((name) => [name, name]),
  )
  await install(
    installer,
    cache,
    [{ packages: [ETCD, `kubernetes-server=${version}`], programs }],
    signal,
  ).catch((error: unknown) => {
    signal.throwIfAborted()
    throw new ShipstepError(
      `${installer} could not fetch Kubernetes ${version} from conda-forge`,
      `Check the network, or ${advice}.`,
      { cause: error },
    )
  })
  return cache
}

export async function install(
  installer: string,
  cache: string,
  environments: Environment[],
  cancelSignal?: AbortSignal,
): Promise<void> {
  await mkdir(dirname(cache), { recursive: true })
  await writeFile(join(dirname(cache), '.gitignore'), '*\n')
  const staging = await mkdtemp(`${cache}-`)
  try {
    await mkdir(join(staging, 'bin'))
    for (const [index, { packages, programs }] of environments.entries()) {
      const prefix = join(staging, `env${index}`)
      await execa({
        cancelSignal,
      })`${installer} create --yes --quiet --prefix ${prefix} --override-channels --channel conda-forge ${packages}`
      for (const [name, original] of Object.entries(programs)) {
        await copyFile(join(prefix, 'bin', original), join(staging, 'bin', name))
      }
    }
    // The rename makes the cache whole or absent. Another test worker may get there first.
    await rename(join(staging, 'bin'), cache).catch((error: unknown) => {
      if (codeOf(error) !== 'ENOTEMPTY') throw error
    })
  } finally {
    await rm(staging, { recursive: true, force: true })
  }
}

export async function findInstaller(alternative: string): Promise<string> {
  for (const installer of ['micromamba', 'mamba', 'conda']) {
    const { failed } = await execa(installer, ['--version'], { reject: false })
    if (!failed) return installer
  }
  throw new ShipstepError(
    "The control plane's binaries are missing",
    `Install micromamba, mamba or conda, which will fetch them, or ${alternative}.`,
  )
}
