import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs'
import { basename, dirname, join, resolve } from 'node:path'
import { ROOT } from './scene.ts'

// The programs of the base images that shipstep, helmfile or the Job call.
const OF_BASE_IMAGE = ['sh', 'cp']

/**
 * A STAND-IN for `docker build`. It follows the Dockerfile's COPY, ENV, WORKDIR and ENTRYPOINT into a folder, and gives
 * that with the image's settings. This machine's programs take the place of those of other images and of `apk`.
 */
export async function layOutImage(scene, target: string) {
  const stages = readFileSync(`${ROOT}/Dockerfile`, 'utf8')
    .split(/^FROM /m)
    .slice(1)
  const programAt = (name: string) =>
    scene.env.PATH.split(':')
      .map((it) => join(it, name))
      .find(existsSync)

  const builds = new Map()

  const link = (image, source: string, path: string) => {
    mkdirSync(dirname(join(image.root, path)), { recursive: true })
    symlinkSync(source, join(image.root, path))
  }
  const baseImage = (root: string) => {
    const image = { root, env: {}, workdir: '/' }
    for (const path of [process.execPath, ...OF_BASE_IMAGE.map(programAt)])
      link(image, path, `usr/local/bin/${basename(path)}`)
    return image
  }
  const copy = async (image, from: string | undefined, source: string, path: string) => {
    if (from === 'helmfile') return link(image, programAt(basename(source)), path)
    if (source.endsWith('node_modules')) {
      const { dependencies } = JSON.parse(readFileSync(`${ROOT}/package.json`))
      for (const name of Object.keys(dependencies))
        link(image, `${ROOT}/node_modules/${name}`, join(path, name))
      return
    }
    if (from && !builds.has(from)) builds.set(from, await layOut(from))
    cpSync(join(from ? builds.get(from).root : ROOT, source), join(image.root, path), { recursive: true })
  }
  const instructions = {
    WORKDIR: (image, text) => Object.assign(image, { workdir: text }),
    ENV: (image, text) =>
      Object.assign(image.env, Object.fromEntries(text.split(' ').map((it) => it.split('=')))),
    ENTRYPOINT: (image, text) => Object.assign(image, { entrypoint: JSON.parse(text) }),
    async RUN(image, text) {
      if (text.split(' ').includes('git')) link(image, programAt('git'), 'usr/local/bin/git')
      if (!text.startsWith('npm ci')) return
      link(image, `${ROOT}/node_modules`, `${image.workdir}/node_modules`)
      await scene.program('npx', ['rolldown', '-c'], { cwd: join(image.root, image.workdir) })
    },
    async COPY(image, text) {
      const words = text.split(' ')
      const from = /^--from=(.*)/.exec(words[0])?.[1]
      const destination = words.at(-1)
      for (const source of words.slice(from ? 1 : 0, -1))
        await copy(
          image,
          from,
          source,
          resolve(image.workdir, destination, destination.endsWith('/') ? basename(source) : ''),
        )
    },
  }

  const layOut = async (name: string, root = scene.path(`image-${name}`)) => {
    const stage = stages.find((it) => it.split('\n')[0].endsWith(` AS ${name}`))
    const [base] = stage.split(' ')
    const image = base.includes(':') ? baseImage(root) : await layOut(base, root)
    for (const [, verb, text] of stage.matchAll(/^([A-Z]+) (.*)/gm)) await instructions[verb]?.(image, text)
    return image
  }
  return layOut(target)
}
