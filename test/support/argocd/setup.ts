import { rmSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { corpusFile, hasCorpus } from '../corpus.ts'
import { annotated } from '../objects.ts'
import { eventually, ROOT } from '../scene.ts'

const anyShapeCrd = (kind: string) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${kind.toLowerCase()}s.argoproj.io` },
  spec: {
    group: 'argoproj.io',
    scope: 'Namespaced',
    names: { kind, plural: `${kind.toLowerCase()}s` },
    versions: [
      {
        name: 'v1alpha1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
})

/** Argo CD's own CRD where the corpus has it, and otherwise one that takes any Application. */
export async function installCrd(scene, kind: string) {
  const file = `argocd-${kind.toLowerCase()}-crd-v3.3.0.yaml.gz`
  const crd = hasCorpus && kind !== 'ApplicationSet' ? corpusFile(file) : JSON.stringify(anyShapeCrd(kind))
  await scene.kubectl('apply --server-side -f -', crd)
  await scene.established(`crd/${kind.toLowerCase()}s.argoproj.io`)
}

/** A CRD that fits client-side apply, and its next version, which does not. */
export async function growingCrd(scene) {
  if (hasCorpus)
    return ['v3.2.12', 'v3.3.0'].map((version) => corpusFile(`pair-argocd-applicationset-${version}.yaml.gz`))
  const render = (version) =>
    scene.helm('helm', `template p ${ROOT}/charts/platform -s templates/crd.yaml --set=version=${version}`)
  return [(await render('6.1.0')).stdout, (await render('6.2.0')).stdout]
}

export const application = (name: string, spec = {}, metadata = {}) => ({
  apiVersion: 'argoproj.io/v1alpha1',
  kind: 'Application',
  metadata: { name, ...metadata },
  spec: { project: 'default', destination: { server: 'https://kubernetes.default.svc' }, ...spec },
})

/** An environment in which Helm trusts a server on loopback that has the scene's certificate. */
export const trusting = ({ env, cluster }) => ({
  ...env,
  SSL_CERT_FILE: join(dirname(cluster.kubeconfig), 'apiserver.crt'),
})

/** Commits the files to a repository in the scene's folder, and gives it as an Application's source. Null deletes a file. */
export async function commit(scene, files, repository = 'repository', tag = undefined) {
  for (const [name, content] of Object.entries(files))
    if (content === null) rmSync(scene.path(`${repository}/${name}`))
    else scene.write(`${repository}/${name}`, content)
  const git = (args: string) =>
    scene.program(
      'git',
      ['-C', repository, '-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args.split(' ')],
      {
        env: { ...scene.env, GIT_CONFIG_GLOBAL: '/dev/null' },
      },
    )
  for (const args of ['init -b main', 'add .', 'commit -m change', ...(tag ? [`tag ${tag}`] : [])])
    await git(args)
  return { repoURL: `file://${scene.path(repository)}`, path: '.', targetRevision: tag ?? 'main' }
}

/** Has the controller look at Git again, and gives the Application once it has. */
export async function refresh(scene, name = 'app') {
  await scene.kubectl(`annotate application/${name} --overwrite argocd.argoproj.io/refresh=hard`)
  await eventually(
    async () => (await scene.get(`application/${name}`)).metadata.annotations?.['argocd.argoproj.io/refresh'],
  ).toBeUndefined()
  return scene.get(`application/${name}`)
}

export const FINALIZER = 'resources-finalizer.argocd.argoproj.io'

export const withOptions = (object, options: string) =>
  annotated(object, { 'argocd.argoproj.io/sync-options': options })

/** The files of a chart in this folder, with one template of these objects or texts. */
export const chartFiles = (folder: string, version: string, objects, values = {}) => ({
  [`${folder}/Chart.yaml`]: { apiVersion: 'v2', name: 'shop', version },
  [`${folder}/values.yaml`]: values,
  [`${folder}/templates/all.yaml`]: objects
    .map((it) => (typeof it === 'string' ? it : JSON.stringify(it)))
    .join('\n---\n'),
})
