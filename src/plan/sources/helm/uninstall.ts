import { findHelm, type Helm, identifyHelm } from '../../../clients/helm/binary.ts'
import type { ReleaseHistory } from '../../../clients/helm/records.ts'
import type { NamespacedName } from '../../../objects/object.ts'
import type { Session } from '../../../state/session.ts'
import type { Source } from '../source.ts'
import { releasesFrom } from './release.ts'
import { asRendered } from './render/output.ts'
import { PLAIN_SETTINGS, type ReleaseSettings } from './settings.ts'

/** The Helm that shipstep calls itself, where there is no helmfile to name one. */
export function readOwnHelm({ helmfile, env, signal }: Session): Promise<Helm> {
  return identifyHelm(
    findHelm(helmfile.helmBinary ?? (env.HELMFILE_HELM_BINARY || 'helm'), '.', env),
    env,
    signal(),
  )
}

/** One installed release, which a step uninstalls. */
export function uninstallSource(
  session: Session,
  { namespace, name }: NamespacedName,
  history: ReleaseHistory,
  { waits, timeout }: Pick<ReleaseSettings, 'waits' | 'timeout'>,
): Source {
  return {
    records: [{ namespace, name }],
    async load() {
      const [helm, discovery, record] = await Promise.all([
        readOwnHelm(session),
        session.kube.discover(),
        history.latest.content(),
      ])
      const units = releasesFrom(discovery, [
        {
          namespace,
          name,
          action: 'uninstall',
          history,
          previousChart: record.chart,
          objects: asRendered(record.hooks(), 'hook'),
          previous: record.templates(),
          previousCrds: [],
          previousHooks: record.hooks(),
          settings: {
            ...PLAIN_SETTINGS,
            serverSide: record.serverSide,
            isUninstallAskedFor: true,
            waits,
            timeout,
          },
        },
      ])
      return { discovery, units, deployer: { kind: 'uninstall', helm } }
    },
  }
}
