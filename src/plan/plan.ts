import type { Change } from '../changes/change.ts'
import { fromManifests } from '../changes/predict.ts'
import type { DesiredState, Unit } from '../changes/unit.ts'
import { changesSecretValue, withVolatile } from '../changes/volatile.ts'
import type { Mandate } from '../execute/gate/gate.ts'
import type { Helm } from '../helm/binary.ts'
import { syncCommand } from '../helmfile/sync-command.ts'
import { isSecret } from '../objects/object.ts'
import { planNamespaces } from '../releases/namespaces.ts'
import type { Judgement } from '../remedies/catalogue.ts'
import { chooseDeclared, judge } from '../remedies/catalogue.ts'
import type { DeclaredRemedy } from '../remedies/remedy.ts'
import { ruleContextOf } from '../rules/rule.ts'
import type { Waiver } from '../rules/waivers.ts'
import { withWaivers } from '../rules/waivers.ts'
import type { Session } from '../session/session.ts'
import type { Rendering } from '../sources/helmfile/render.ts'
import { allEnded } from '../time.ts'
import type { ForecastOptions } from './forecast.ts'
import { forecast } from './forecast.ts'
import { permissionFindings } from './permissions.ts'
import type { Paired } from './preflight.ts'
import { assertNoneFailed } from './repairs.ts'

/** All that a sync or a rollback will do, as the rules have judged it. */
export interface HelmPlan extends Judgement, Mandate {
  helm: Helm
  commands: string[]
}

export interface SyncPlan extends HelmPlan {
  rendering: Rendering
  /** The changes as the API server answered, before any remedy. */
  predicted: Change[]
  /** The namespaces to create, if Helm must not. */
  namespaces: string[] | undefined
}

export interface PlanOptions extends ForecastOptions {
  remedies: DeclaredRemedy[]
  waivers: Waiver[]
  /** Picks further changes whose releases are to be rendered again, to see whether they are merely volatile. */
  suspects?: (changes: Change[], target: DesiredState) => Change[]
}

/** Writes nothing, and may be called without the lock. */
export async function planSync(
  session: Session,
  { rendering, changes }: Paired,
  options: PlanOptions,
): Promise<SyncPlan> {
  const { project, target } = rendering
  // The releases that will most likely need a second render get it while the server does the dry runs.
  const secrets = changes.filter(({ id }) => isSecret(id)).map((change) => fromManifests(change, ''))
  const [foreseen] = await allEnded([
    forecast(session, target, changes, options),
    rendering.again(releasesOf(secrets.filter(changesSecretValue))),
  ])
  const judgeAll = (changes: Change[]): Judgement =>
    judge(
      { ...foreseen, changes },
      chooseDeclared(options.remedies),
      ruleContextOf(session),
      options.remedies,
    )

  const first = judgeAll(foreseen.changes)
  const suspects = [
    ...first.forecast.changes.filter(changesSecretValue),
    ...(options.suspects?.(first.forecast.changes, target) ?? []),
  ]
  const releases = releasesOf(suspects)
  const judgement =
    releases.length > 0 ? judgeAll(withVolatile(foreseen.changes, await rendering.again(releases))) : first

  const namespaces = await planNamespaces(session, target)
  const { display } = syncCommand(project, namespaces !== undefined)
  return {
    ...(await concluded(session, judgement, options.waivers)),
    declared: options.remedies,
    rendering,
    predicted: foreseen.changes,
    namespaces,
    helm: project.helm,
    commands: [display],
  }
}

function releasesOf(changes: Change[]): Unit[] {
  return [...new Set(changes.flatMap(({ desired }) => desired?.unit ?? []))]
}

/** Adds the permissions that the remedies lack, and lets pass what is waived. */
export async function concluded(
  session: Session,
  judgement: Judgement,
  waivers: Waiver[],
): Promise<Judgement & Pick<Mandate, 'waivers'>> {
  const { forecast, remedies, findings } = judgement
  assertNoneFailed(forecast.repairs)
  const missing = await permissionFindings(
    session,
    remedies.flatMap(({ remedy, subject }) => remedy.needs(subject, session)),
  )
  return {
    ...judgement,
    findings: withWaivers([...missing, ...findings], waivers, forecast.discovery),
    waivers: waivers.filter(({ remedy }) => remedy === 'accept'),
  }
}
