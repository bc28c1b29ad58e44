import { existsSync } from 'node:fs'
import { copyFile, mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises'
import { dirname, join, resolve } from 'node:path'
import { execa } from 'execa'
import { codeOf, ShipstepError } from '../errors.ts'

// Two conda environments, because both Helms are called `helm`.
const ENVIRONMENTS = [
  {
    packages: [
      'etcd=3.4.16',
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
// Without kube-controller-manager or kustomize, only a few of shipstep's own tests are skipped.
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
  if (!existsSync(cache)) await install(cache)
  return cache
}

async function install(cache: string): Promise<void> {
  const installer = await findInstaller()
  console.error(`Installing ${PROGRAMS.join(', ')} from conda-forge into ${dirname(cache)}`)
  await mkdir(dirname(cache), { recursive: true })
  await writeFile(join(dirname(cache), '.gitignore'), '*\n')
  const staging = await mkdtemp(`${cache}-`)
  try {
    await mkdir(join(staging, 'bin'))
    for (const [index, { packages, programs }] of ENVIRONMENTS.entries()) {
      const prefix = join(staging, `env${index}`)
      await execa`${installer} create --yes --quiet --prefix ${prefix} --override-channels --channel conda-forge ${packages}`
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

async function findInstaller(): Promise<string> {
  for (const installer of ['micromamba', 'mamba', 'conda']) {
    const { failed } = await execa(installer, ['--version'], { reject: false })
    if (!failed) return installer
  }
  throw new ShipstepError(
    `The test cluster's binaries are missing. Install micromamba, mamba or conda, which will fetch them, or set SHIPSTEP_TEST_BIN to ${OWN_FOLDER}.`,
  )
}
