import { copyFile, mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { execa } from 'execa'
import { errorCode, ShipstepError } from '../../util/errors.ts'

/** A conda environment: packages from conda-forge that are installed together. */
export interface CondaEnvironment {
  packages: string[]
  /** The programs to copy out of it, as a map from their new names to their original ones. */
  programs: Record<string, string>
  /** The package is built for Intel Macs, and runs on Apple Silicon through Rosetta. */
  needsRosetta?: boolean
}

export interface InstallOptions {
  /** How to do without conda-forge, worded to follow "or" in an error's hint. */
  alternative: string
  signal?: AbortSignal
  onStart?: (installer: string) => void
}

// mamba's and conda's words for a package that does not exist.
const IS_UNSOLVABLE = /Could not solve for environment|PackagesNotFoundError|UnsatisfiableError/

/** Installs the programs into the folder `cache`. After a failure the folder does not exist. */
export async function installFromConda(
  cache: string,
  environments: CondaEnvironment[],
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
      await createEnvironment(installer, prefix, environment, options)
      for (const [name, original] of Object.entries(environment.programs)) {
        await copyFile(join(prefix, 'bin', original), join(staging, 'bin', name))
        if (environment.needsRosetta) await assertRuns(join(staging, 'bin'), name, options)
      }
    }
    // Rename last, so that the cache is never half filled. Another test worker may have got there first.
    await rename(join(staging, 'bin'), cache).catch((error: unknown) => {
      if (errorCode(error) !== 'ENOTEMPTY') throw error
    })
  } finally {
    await rm(staging, { recursive: true, force: true })
  }
}

export async function createEnvironment(
  installer: string,
  prefix: string,
  { packages, needsRosetta }: CondaEnvironment,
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
