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

  const layOut = async (name: string, root = scene.path(`image-${name}`)) => {
    const text = stages.find((it) => it.split('\n')[0].endsWith(` AS ${name}`))
    const [base] = text.split(' ')
    const link = (source: string, path: string) => {
      mkdirSync(dirname(join(root, path)), { recursive: true })
      symlinkSync(source, join(root, path))
    }
    const image = base.includes(':') ? { root, env: {}, workdir: '/' } : await layOut(base, root)
    if (base.includes(':'))
      for (const path of [process.execPath, ...OF_BASE_IMAGE.map(programAt)])
        link(path, `usr/local/bin/${basename(path)}`)
    let build

    for (const [, verb, rest] of text.matchAll(/^([A-Z]+) (.*)/gm)) {
      const words = rest.split(' ')
      if (verb === 'WORKDIR') image.workdir = rest
      if (verb === 'ENV') Object.assign(image.env, Object.fromEntries(words.map((it) => it.split('='))))
      if (verb === 'ENTRYPOINT') image.entrypoint = JSON.parse(rest)
      if (verb === 'RUN' && words.includes('git')) link(programAt('git'), 'usr/local/bin/git')
      if (verb === 'RUN' && rest.startsWith('npm ci')) {
        link(`${ROOT}/node_modules`, `${image.workdir}/node_modules`)
        await scene.program('npx', ['rolldown', '-c'], { cwd: join(root, image.workdir) })
      }
      if (verb !== 'COPY') continue
      const from = /^--from=(.*)/.exec(words[0])?.[1]
      const sources = words.slice(from ? 1 : 0, -1)
      for (const source of sources) {
        const path = resolve(image.workdir, words.at(-1), words.at(-1).endsWith('/') ? basename(source) : '')
        if (from === 'helmfile') link(programAt(basename(source)), path)
        else if (source.endsWith('node_modules'))
          for (const name of Object.keys(JSON.parse(readFileSync(`${ROOT}/package.json`)).dependencies))
            link(`${ROOT}/node_modules/${name}`, join(path, name))
        else {
          if (from) build ??= await layOut(from)
          cpSync(join(from ? build.root : ROOT, source), join(root, path), { recursive: true })
        }
      }
    }
    return image
  }
  return layOut(target)
}
