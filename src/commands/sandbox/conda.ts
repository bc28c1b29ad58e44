import { copyFile, mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { execa } from 'execa'
import { errorCode, ShipstepError } from '../../util/errors.ts'

/** What is installed together, from conda-forge. */
export interface Environment {
  packages: string[]
  /** By the names that they get here. */
  programs: Record<string, string>
  /** Its build is for Intel Macs, and runs on Apple Silicon through Rosetta. */
  needsRosetta?: boolean
}

export interface InstallOptions {
  /** The way to do without conda-forge, worded to follow "or". */
  alternative: string
  signal?: AbortSignal
  onStart?: (installer: string) => void
}

// As mamba and conda say it.
const IS_UNSOLVABLE = /Could not solve for environment|PackagesNotFoundError|UnsatisfiableError/

/** Fills the folder `cache` with the programs, or leaves it absent. */
export async function install(
  cache: string,
  environments: Environment[],
  options: InstallOptions,
): Promise<void> {
  const installer = await findInstaller(options.alternative)
  options.onStart?.(installer)
  await mkdir(dirname(cache), { recursive: true }).catch((error: unknown) => {
    throw new ShipstepError(
      `Cannot make the folder ${dirname(cache)} (${errorCode(error)})`,
      `Make it writable, or ${options.alternative}.`,
    )
  })
  await writeFile(join(dirname(cache), '.gitignore'), '*\n')
  const staging = await mkdtemp(`${cache}-`)
  try {
    await mkdir(join(staging, 'bin'))
    for (const [index, environment] of environments.entries()) {
      const prefix = join(staging, `env${index}`)
      await create(installer, prefix, environment, options)
      for (const [name, original] of Object.entries(environment.programs)) {
        await copyFile(join(prefix, 'bin', original), join(staging, 'bin', name))
        if (environment.needsRosetta) await assertRuns(join(staging, 'bin'), name, options)
      }
    }
    // The rename makes the cache whole or absent. Another test worker may get there first.
    await rename(join(staging, 'bin'), cache).catch((error: unknown) => {
      if (errorCode(error) !== 'ENOTEMPTY') throw error
    })
  } finally {
    await rm(staging, { recursive: true, force: true })
  }
}

async function create(
  installer: string,
  prefix: string,
  { packages, needsRosetta }: Environment,
  { alternative, signal }: InstallOptions,
): Promise<void> {
  const run = execa({
    cancelSignal: signal,
    reject: false,
    all: true,
    env: needsRosetta ? { CONDA_SUBDIR: 'osx-64' } : {},
  })
  const { failed, all } =
    await run`${installer} create --yes --prefix ${prefix} --override-channels --channel conda-forge ${packages}`
  signal?.throwIfAborted()
  if (!failed) return
  const wanted = packages.join(' and ')
  throw IS_UNSOLVABLE.test(all)
    ? new ShipstepError(
        `conda-forge has no ${wanted} for this platform`,
        `Choose another version, or ${alternative}.`,
      )
    : new ShipstepError(
        `${installer} could not fetch ${wanted} from conda-forge: ${all.trim().split('\n').at(-1)}`,
        `Check the network, or ${alternative}.`,
      )
}

async function assertRuns(folder: string, name: string, { alternative }: InstallOptions): Promise<void> {
  if ((await execa(join(folder, name), ['--version'], { reject: false })).failed)
    throw new ShipstepError(
      `conda-forge builds ${name} only for Intel Macs, and that does not run here`,
      `Install Rosetta with \`softwareupdate --install-rosetta\`, or ${alternative}.`,
    )
}

async function findInstaller(alternative: string): Promise<string> {
  for (const installer of ['micromamba', 'mamba', 'conda']) {
    const { failed } = await execa(installer, ['--version'], { reject: false })
    if (!failed) return installer
  }
  throw new ShipstepError(
    "The control plane's binaries are missing",
    `Install micromamba, mamba or conda, which will fetch them, or ${alternative}.`,
  )
}
