import { isDeepStrictEqual } from 'node:util'
import pLimit from 'p-limit'
import { APPLICATIONS, isApplicationOrSet } from '../../../clients/argocd/application.ts'
import { DEFAULT_NAMESPACE } from '../../../clients/argocd/settings.ts'
import { withoutEmpties } from '../../../clients/argocd/status.ts'
import { withErrorSubject } from '../../../clients/kube/api-error.ts'
import type { LocatedManifest } from '../../../objects/manifests/parse.ts'
import { describeObject, idOf, type Manifest } from '../../../objects/object.ts'
import { valueAt } from '../../../objects/value-at.ts'
import type { Session } from '../../../state/session.ts'
import { ShipstepError } from '../../../util/errors.ts'
import { type Change, changeBetween, newChange } from '../../model/change.ts'
import { readManifests } from '../manifests/read.ts'
import type { Source } from '../source.ts'

/**
 * A source of Applications that are read from files. Something else applies them, so each spec is taken whole, with no
 * dry run.
 */
export function applicationFilesSource(session: Session, declared: LocatedManifest[]): Source {
  const { kube, argocd, readConcurrency } = session
  return {
    records: [],
    async load() {
      const argoCdDiscovery = await argocd.kube.discover()
      if (!argoCdDiscovery.find(APPLICATIONS))
        throw new ShipstepError(
          `The cluster of context ${argocd.kube.context.name} has no Argo CD`,
          'Check --context. If Argo CD runs in another cluster than it deploys to, name that with --argocd-context.',
        )
      const changes = await pLimit(readConcurrency).map(
        declared,
        async ({ manifest: written, file }): Promise<Change> => {
          const { namespace = argocd.namespaces[0] ?? DEFAULT_NAMESPACE } = written.metadata
          const manifest = { ...written, metadata: { ...written.metadata, namespace } }
          const id = idOf(manifest)
          const [resource] = argoCdDiscovery.versionsOf(id)
          const live = resource && (await withErrorSubject(describeObject(id), argocd.kube.get(resource, id)))
          // Argo CD leaves empty fields out when it writes an Application.
          const isSame = isDeepStrictEqual(withoutEmpties(live?.spec), withoutEmpties(written.spec))
          const after = live ? { ...live, spec: isSame ? live.spec : written.spec } : manifest
          return { ...newChange(id, manifest.apiVersion, live), ...changeBetween(live, after), file }
        },
      )
      return {
        discovery: argocd.kube === kube ? argoCdDiscovery : await kube.discover(),
        units: [],
        hasApplications: true,
        amend: () => ({ changes, kept: [] }),
      }
    },
  }
}

/** The Applications and ApplicationSets in these files and folders. Their other objects are left out. */
export async function readApplicationFiles(
  paths: string[],
  stdin?: NodeJS.ReadableStream,
): Promise<LocatedManifest[]> {
  const {
    manifests,
    problems: [problem],
  } = await readManifests(paths, stdin, { kustomize: false })
  if (problem)
    throw new ShipstepError(
      `${problem.file}${problem.line ? `:${problem.line}` : ''} cannot be read`,
      problem.message,
    )
  const applications = manifests.filter(({ manifest }) => isApplicationOrSet(idOf(manifest)))
  for (const { manifest, file, line } of manifests) {
    const fault = applicationProblem(manifest)
    if (fault) throw new ShipstepError(`${file}:${line}: ${fault}`, 'Correct it.')
  }
  if (applications.length > 0) return applications
  throw new ShipstepError(
    `There is no Argo CD Application in ${paths.join(' or ')}`,
    'Name a file or a folder that has one, with the apiVersion argoproj.io/v1alpha1. Render a chart of Applications first.',
  )
}

/**
 * Checks an Application's name, kind and apiVersion. No dry run does that, and a misspelt one must not pass as some
 * other object.
 */
function applicationProblem(manifest: Manifest): string | undefined {
  const id = idOf(manifest)
  if (isApplicationOrSet(id))
    return /^[a-z\d]([a-z\d.-]*[a-z\d])?$/.test(id.name)
      ? undefined
      : `the name of an ${id.kind} may hold only lower-case letters, digits, "-" and "."`
  const isMeant =
    /^application(set)?$/i.test(id.kind) &&
    (/^argo/i.test(manifest.apiVersion) || valueAt(manifest, ['spec', 'destination']))
  return isMeant
    ? `Argo CD's kinds are Application and ApplicationSet, in ${APPLICATIONS.apiVersion}`
    : undefined
}
