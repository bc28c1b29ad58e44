// A STAND-IN for `docker build`, which needs a registry. The layout and the settings are the Dockerfile's, but Debian's
// busybox, tini and git and conda-forge's Node take the place of Alpine's.
import { cpSync, mkdirSync, readdirSync, realpathSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { execa } from 'execa'
import { createEnvironment, findInstaller } from '../../src/commands/sandbox/conda.ts'
import { layOutImage } from '../support/image.ts'
import { ROOT } from '../support/scene.ts'
import { packImage, unpackDebian } from './guest.ts'

export const IMAGE = 'localhost/shipstep:sync'
const NODE = { packages: ['nodejs=24'], programs: {} }

/** Builds the target `sync` in `folder`, with a copy of `platform`, and returns its file. */
export async function buildImage(folder: string, tools: string, platform: string) {
  const [base, conda] = [join(folder, 'base'), join(folder, 'conda')]
  await unpackDebian(base, ['tini', 'git'])
  for (const unused of ['doc', 'locale', 'man', 'perl'])
    rmSync(join(base, 'usr/share', unused), { recursive: true, force: true })
  const alternative = 'leave out this test'
  await createEnvironment(await findInstaller(alternative), conda, NODE, { alternative })
  cpSync(join(conda, 'bin/node'), join(base, 'usr/local/bin/node'))
  mkdirSync(join(base, 'usr/local/lib'), { recursive: true })
  await execa`cp -a ${readdirSync(join(conda, 'lib')).flatMap((it) => (it.includes('.so') ? join(conda, 'lib', it) : []))} ${join(base, 'usr/local/lib')}`

  const host = {
    env: { PATH: `${tools}:${process.env.PATH}` },
    path: (name) => join(folder, name),
    program: (name, args, options) => execa(name, args, options),
  }
  const { root, env, workdir, entrypoint } = await layOutImage(host, 'sync')
  // The layout links to this machine's files. In a real image, each has to be a copy or come from the base.
  const bin = join(root, 'usr/local/bin')
  for (const name of readdirSync(bin)) {
    const source = realpathSync(join(bin, name))
    rmSync(join(bin, name))
    if (source.startsWith(realpathSync(tools))) cpSync(source, join(bin, name))
  }
  const home = join(root, 'opt/shipstep')
  rmSync(join(home, 'node_modules'), { recursive: true })
  cpSync(join(ROOT, 'package-lock.json'), join(home, 'package-lock.json'))
  await execa({ cwd: home })`npm ci --omit=dev --ignore-scripts`
  cpSync(platform, join(root, workdir), { recursive: true })

  const file = join(folder, 'shipstep.tar')
  const Env = Object.entries({ PATH: '/usr/local/bin:/usr/bin', ...env }).map((it) => it.join('='))
  await packImage(file, [base, root], {
    tags: [IMAGE],
    config: { Env, WorkingDir: workdir, Entrypoint: entrypoint },
  })
  return file
}
