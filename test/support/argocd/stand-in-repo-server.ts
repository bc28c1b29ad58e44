import { existsSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { parseManifests } from '../../../src/objects/manifests/parse.ts'
import { trusting } from './setup.ts'

/** A STAND-IN for Argo CD's repo server, with real Git and Helm. It shares no rendering with shipstep, and takes no care over hostile input. */
export function standInRepoServer(scene) {
  const run = async (program, ...args) =>
    (await scene.program(program, args, { env: trusting(scene) })).stdout
  const newFolder = () => mkdtempSync(scene.path('source-'))
  const renders = new Map()

  const open = async ({ repoURL, chart }, revision) => {
    const root = newFolder()
    if (!chart) {
      await run('git', '-C', fileURLToPath(repoURL), 'archive', `--output=${root}.tar`, revision)
      await run('tar', '-xf', `${root}.tar`, '-C', root)
      return root
    }
    const reference = repoURL.includes('://') ? [chart, `--repo=${repoURL}`] : [`oci://${repoURL}/${chart}`]
    await run('helm', 'pull', ...reference, `--version=${revision}`, '--untar', `--destination=${root}`)
    return join(root, chart)
  }

  const template = (application, { helm = {} }, folder, refs) => {
    const inline = join(newFolder(), 'values')
    writeFileSync(inline, helm.valuesObject ? JSON.stringify(helm.valuesObject) : (helm.values ?? ''))
    const pathOf = (file) =>
      file.startsWith('$') ? file.replace(/^\$(\w+)/, (_, name) => refs[name]) : join(folder, file)
    const setting = ({ name, value, forceString }) =>
      `--set${forceString ? '-string' : ''}=${name}=${value.replace('$ARGOCD_APP_NAME', application.metadata.name).replaceAll(',', '\\,')}`
    return run(
      'helm',
      'template',
      helm.releaseName ?? application.metadata.name,
      folder,
      `--namespace=${application.spec.destination.namespace}`,
      '--api-versions=apps/v1/Deployment',
      '--include-crds',
      ...(helm.valueFiles ?? [])
        .map(pathOf)
        .filter(existsSync)
        .map((file) => `--values=${file}`),
      `--values=${inline}`,
      ...(helm.parameters ?? []).map(setting),
      ...(helm.fileParameters ?? []).map(({ name, path }) => `--set-file=${name}=${pathOf(path)}`),
    )
  }

  const render = async (application, sources, revisions) => {
    const roots = await Promise.all(sources.map((source, index) => open(source, revisions[index])))
    const refs = Object.fromEntries(sources.map(({ ref }, index) => [ref, roots[index]]))
    const texts = []
    for (const [index, source] of sources.entries()) {
      const { path = '', directory: { recurse, exclude } = {} } = source
      const folder = join(roots[index], path)
      if (existsSync(join(folder, 'Chart.yaml')))
        texts.push(await template(application, source, folder, refs))
      else if (path)
        texts.push(
          ...readdirSync(folder, { recursive: recurse })
            .filter((name) => name.endsWith('.yaml') && name !== exclude)
            .map((name) => readFileSync(join(folder, name), 'utf8')),
        )
    }
    return texts.flatMap((text) => parseManifests(text, '').manifests).map(({ manifest }) => manifest)
  }

  return async (application) => {
    const { source, sources = [source], destination } = application.spec
    const revisions = await Promise.all(
      sources.map(({ repoURL, chart, targetRevision }) =>
        chart ? targetRevision : run('git', '-C', fileURLToPath(repoURL), 'rev-parse', targetRevision),
      ),
    )
    const key = JSON.stringify([application.metadata.uid, sources, destination, revisions])
    if (!renders.has(key)) renders.set(key, render(application, sources, revisions))
    return { manifests: await renders.get(key), revisions, key }
  }
}
