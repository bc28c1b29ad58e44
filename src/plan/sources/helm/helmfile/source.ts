import type { Helm } from '../../../../clients/helm/binary.ts'
import { HelmfileError } from '../../../../clients/helmfile/cli.ts'
import { hasHooks, type Project } from '../../../../clients/helmfile/project.ts'
import { type DeclaredRelease, readsHelmfileCommand } from '../../../../clients/helmfile/state.ts'
import { unlessForbidden } from '../../../../clients/kube/api-error.ts'
import { type NamespacedName, namespacedName } from '../../../../objects/object.ts'
import { EMPTY_LEDGER } from '../../../../state/ledger/format.ts'
import { abandonedRevisions } from '../../../../state/ledger/history.ts'
import type { Session } from '../../../../state/session.ts'
import { lazy } from '../../../../util/lazy.ts'
import { listOf } from '../../../../util/text.ts'
import type { Finding } from '../../../model/finding.ts'
import type { DesiredState } from '../../../model/unit.ts'
import type { Source } from '../../source.ts'
import { releasesIn } from '../release.ts'
import { renderOffline } from '../render/offline.ts'
import { type SettingsContext, settingFindings } from './check-settings.ts'
import { crdNamesOf, digestCrds, readCrdVersions } from './crd-digests.ts'
import { inventoryOf, readLeftBehind } from './left-behind.ts'
import {
  type HelmfileRender,
  openProject,
  readDesiredState,
  readHistories,
  renderHelmfile,
} from './render.ts'
import { readExcludable, unchangedReleases } from './unchanged.ts'

/**
 * A helmfile's selected releases, as Helm will render them in this cluster. With `asApply` it is loaded a second time
 * under the lock, and is then rendered by `helmfile apply`.
 */
export function helmfileSource(
  session: Session,
  opened: Project,
  { skipPreview = false, ledger = EMPTY_LEDGER, isStored = false, skips = false, asApply = false } = {},
): Source {
  const { kube, secrets, signal } = session
  let rendering: HelmfileRender | undefined
  let isFirst = true
  const storedDigestOf = (release: NamespacedName): string | undefined =>
    ledger.proofs.find((it) => it.release === namespacedName(release))?.crds
  return {
    records: opened.releases,

    async load(depth) {
      // Steps may have changed what the helmfile's templates read.
      const project = isFirst ? opened : await openProject(session, opened.options)
      const isAsApply = asApply && !isFirst
      isFirst = false
      const { helm, releases } = project
      const deployer = { kind: 'helmfile' as const, helm, project, inventory: inventoryOf(project) }
      const obstacles = settingFindings(releases, settingsContext(session, helm))
      // Stop before the render, since with these settings Helm might contact the wrong cluster.
      if (obstacles.length > 0) return { discovery: await kube.discover(), units: [], obstacles }
      if ((skipPreview || asApply) && depth === 'early') {
        const failure = new HelmfileError('The preview is skipped')
        const renders = releases
          .filter((it) => it.installed)
          .map((release) => ({ release, objects: [], failure }))
        const [discovery, histories] = await Promise.all([
          kube.discover(),
          readHistories(session, releases, abandonedRevisions(ledger)),
        ])
        return { ...(await readDesiredState(session, project, renders, { discovery, histories })), deployer }
      }
      const crdVersions = lazy(() => readCrdVersions(kube))
      // The API server is slow to list CRDs, so it does that during the renders, unless a hook may write to them.
      if (skips && !hasHooks(project) && releases.some(storedDigestOf)) crdVersions().catch(() => {})
      rendering = await renderHelmfile(session, project, {
        mayFail: skipPreview,
        earlier: rendering,
        ledger,
        isStored,
        asApply: isAsApply,
      })
      const { state, again } = rendering
      return {
        ...state,
        deployer,
        readRemoved: lazy(() => readLeftBehind(session, deployer, releasesIn(state), ledger.helmfiles)),
        findings: isAsApply ? [] : prepareHookWarnings(releases),
        renderAgain: again,
        skipping: {
          async digestCrds(some) {
            const withCrds = some.filter((it) => crdNamesOf(it).length > 0)
            const live = withCrds.length > 0 ? await crdVersions() : undefined
            if (!live) return new Map()
            const digests = withCrds.map((it) => [it, digestCrds(it, releasesIn(state), live)] as const)
            return new Map(
              digests.map(([it, digest]) => [it, { digest, isAsStored: digest === storedDigestOf(it) }]),
            )
          },
          unchanged: (paired) => unchangedReleases(state, paired, ledger.owedHooks),
          readExcludable: (some) => readExcludable(project, releasesIn(state), some, signal()),
        },
      }
    },

    async guess() {
      const renders = await renderOffline(opened, secrets, signal())
      const discovery = await kube.discover()
      const withHistories = async (): Promise<DesiredState> => {
        const histories = await readHistories(session, opened.releases)
        return readDesiredState(session, opened, renders, { discovery, histories })
      }
      return (
        (await unlessForbidden(withHistories())) ??
        readDesiredState(session, opened, renders, { discovery, histories: new Map() })
      )
    },
  }
}

function prepareHookWarnings(releases: DeclaredRelease[]): Finding[] {
  const names = releases.filter(readsHelmfileCommand).map(namespacedName)
  if (names.length === 0) return []
  return [
    {
      rule: 'not-previewed',
      severity: 'warning',
      message: `A \`prepare\` hook of ${listOf(names, 3)} asks for helmfile's command and was told \`diff\`, so the sync may deploy something else`,
      fix: '`shipstep apply` tells it `apply`, and judges what it then prepares. For a plan to see that, have the hook prepare the same for `diff`.',
    },
  ]
}

export function otherClusters(session: Session, { releases, helm }: Project): Finding[] {
  const findings = settingFindings(releases, settingsContext(session, helm))
  return findings.filter(({ rule }) => rule === 'other-cluster')
}

function settingsContext({ kube, unpinnedCommand }: Session, helm: Helm): SettingsContext {
  return { helmMajor: helm.major, context: kube.context.name, unpinnedCommand }
}
