import { existsSync } from 'node:fs'
import { homedir } from 'node:os'
import { dirname, join, resolve } from 'node:path'
import { ShipstepError } from '../../util/errors.ts'
import type { Log } from '../../util/log.ts'
import { type CondaEnvironment, installFromConda } from './conda.ts'

const DEFAULT_MINOR = '1.34'
const TEST_VERSION = '1.34.3'
// Each Helm needs an environment of its own, because both are called `helm`.
const CLIENTS: CondaEnvironment[] = [
  {
    packages: [
      `kubernetes-client=${TEST_VERSION}`,
      'kubernetes-helm=4.2.0',
      'helmfile=1.5.2',
      'kustomize=5.8.1',
    ],
    programs: underOwnNames('kubectl', 'helm', 'helmfile', 'kustomize'),
  },
  { packages: ['kubernetes-helm=3.19.0'], programs: { helm3: 'helm' } },
]
// The programs that a module's tests need. They can do without kube-controller-manager and kustomize.
const PROGRAMS = ['etcd', 'kube-apiserver', 'kubectl', 'helm', 'helm3', 'helmfile']
const TOOLS_ALTERNATIVE = `set SHIPSTEP_TEST_BIN to a folder that holds ${PROGRAMS.join(', ')} (helm is Helm 4, helm3 is Helm 3)`
const SERVERS_ALTERNATIVE =
  'set KUBEBUILDER_ASSETS to a folder that holds etcd, kube-apiserver and, if you have it, kube-controller-manager. `setup-envtest use -p path` fetches the first two'

/** Returns the folder of the test binaries: SHIPSTEP_TEST_BIN, or a cache that is filled on first use. */
export async function findTools(): Promise<string> {
  const own = process.env.SHIPSTEP_TEST_BIN
  if (own) return requireUsersFolder('SHIPSTEP_TEST_BIN', own, PROGRAMS, TOOLS_ALTERNATIVE)
  const environments = [...controlPlanePackages(process, TEST_VERSION, TOOLS_ALTERNATIVE), ...CLIENTS]
  const pins = environments.flatMap(({ packages }) => packages.map((pin) => pin.split('=')[1]))
  const cache = resolve('.cache', 'shipstep', pins.join('_'))
  const onStart = (): void =>
    console.error(`Installing ${PROGRAMS.join(', ')} from conda-forge into ${dirname(cache)}`)
  if (!existsSync(cache))
    await installFromConda(cache, environments, { alternative: TOOLS_ALTERNATIVE, onStart })
  return cache
}

export function hasControllerManager(binaries: string): boolean {
  return existsSync(join(binaries, 'kube-controller-manager'))
}

/** Returns the folder of a control plane's binaries: the user's own, or else this minor version from conda-forge. */
export async function findServerBinaries(
  wanted: string | undefined,
  env: NodeJS.ProcessEnv,
  log: Log,
  signal: AbortSignal,
): Promise<string> {
  const variable = ['KUBEBUILDER_ASSETS', 'SHIPSTEP_TEST_BIN'].find((name) => env[name])
  if (variable)
    return requireUsersFolder(variable, env[variable] ?? '', ['etcd', 'kube-apiserver'], SERVERS_ALTERNATIVE)
  const minor = wanted ?? DEFAULT_MINOR
  const cache = join(env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'shipstep', `kubernetes-${minor}`)
  const onStart = (installer: string): void =>
    log.info(
      `Fetching etcd and the servers of Kubernetes ${minor} from conda-forge into ${cache}, with ${installer}`,
    )
  if (!existsSync(cache))
    await installFromConda(cache, controlPlanePackages(process, minor, SERVERS_ALTERNATIVE), {
      alternative: SERVERS_ALTERNATIVE,
      signal,
      onStart,
    })
  return cache
}

/**
 * Lists a control plane's conda packages. conda-forge builds etcd for Linux and Macs on Intel, and Kubernetes for
 * Linux on Intel and Macs on Arm.
 */
export function controlPlanePackages(
  { platform, arch }: Pick<NodeJS.Process, 'platform' | 'arch'>,
  version: string,
  alternative: string,
): CondaEnvironment[] {
  const machine = `${platform} on ${arch}`
  if (machine !== 'linux on x64' && machine !== 'darwin on arm64')
    throw new ShipstepError(
      `conda-forge builds no current Kubernetes server for ${machine}`,
      `Get the binaries elsewhere, and ${alternative}.`,
    )
  return [
    {
      packages: [`kubernetes-server=${version}`],
      programs: underOwnNames('kube-apiserver', 'kube-controller-manager'),
    },
    { packages: ['etcd=3.4.16'], programs: underOwnNames('etcd'), needsRosetta: platform === 'darwin' },
  ]
}

function requireUsersFolder(variable: string, folder: string, programs: string[], advice: string): string {
  const missing = programs.filter((program) => !existsSync(join(folder, program)))
  if (missing.length === 0) return resolve(folder)
  throw new ShipstepError(
    `${variable} names ${resolve(folder)}, which lacks ${missing.join(' and ')}`,
    `Unset it, or ${advice}.`,
  )
}

function underOwnNames(...programs: string[]): Record<string, string> {
  return Object.fromEntries(programs.map((name) => [name, name]))
}
