import { type Deploy, hasChanged, isUpgrade, touchedReleases } from '../../state/ledger/deploy.ts'
import type { Ledger } from '../../state/ledger/format.ts'
import { areAllOfOneHelmfile, areOfOneHelmfile } from '../../state/ledger/history.ts'
import { type HelmfileId, isSameCheckout, mayBeSameRepository } from '../../state/ledger/inventories.ts'
import { ShipstepError } from '../../util/errors.ts'
import { listOf } from '../../util/text.ts'

/** Which deploy to undo: the one of a run, or else the newest of a helmfile and an environment, as far as they are given. */
export interface DeployChoice {
  runId?: string
  environment?: string
  helmfile?: Omit<HelmfileId, 'environment'>
}

/** Chooses the deploy that a rollback undoes, and refuses where it would have to guess. */
export function chooseDeploy(ledger: Ledger, choice: DeployChoice): Deploy {
  const changed = ledger.deploys.filter(hasChanged)
  const fitting = deploysFitting(ledger, changed, choice)
  const deploy = choice.runId ? fitting.find(({ runs }) => runs.includes(choice.runId ?? '')) : fitting[0]
  if (!deploy) throw nothingFits(ledger, changed, choice)
  if (!choice.runId && !areAllOfOneHelmfile(ledger, fitting))
    throw new ShipstepError(
      'The history has deploys of several helmfiles or environments, so it is unclear which to undo',
      `Name one with \`shipstep rollback RUN\`, or with -e or -f:${listDeploys(fitting)}`,
    )
  if (deploy.obstacle)
    throw new ShipstepError(
      `That deploy cannot be rolled back: ${deploy.obstacle}`,
      'Use `helm rollback` on each release, or finish the upgrade.',
    )
  // Versions go back one at a time, and a release never goes back beneath the version on record.
  const own = touchedReleases(deploy)
  const later = changed
    .slice(0, changed.indexOf(deploy))
    .find(
      (it) =>
        isUpgrade(it) &&
        it.state !== 'rolled-back' &&
        (isUpgrade(deploy) || touchedReleases(it).some((name) => own.includes(name))),
    )
  if (later && deploy.state !== 'rolled-back')
    throw new ShipstepError(
      `That deploy cannot be rolled back, since the upgrade to ${later.to} has come after it`,
      `Roll that back first, with \`shipstep rollback ${later.runs.at(-1)}\`.`,
    )
  return deploy
}

function deploysFitting(
  ledger: Ledger,
  deploys: Deploy[],
  { environment, helmfile }: DeployChoice,
): Deploy[] {
  const fitting = deploys
    .filter((it) => !environment || (it.environment ?? environment) === environment)
    .filter(
      ({ helmfile: own }) =>
        !helmfile || !own || (own.file === helmfile.file && mayBeSameRepository(own, helmfile)),
    )
  // Many projects have a helmfile.yaml, so what this very checkout has deployed tells which is meant.
  const own = fitting.filter((it) => helmfile && it.helmfile && isSameCheckout(it.helmfile, helmfile))
  return fitting.filter((it) => own.length === 0 || own.some((one) => areOfOneHelmfile(ledger, one, it)))
}

function nothingFits({ runs }: Ledger, changed: Deploy[], { runId }: DeployChoice): ShipstepError {
  if (changed.length === 0)
    return new ShipstepError(
      runs.length > 0
        ? 'No run on record has changed anything that shipstep could undo'
        : 'There is no upgrade or sync on record',
      'Check --context and --state-namespace. Without a record, use `helm rollback` on each release.',
    )
  const isElsewhere = !runId || changed.some((it) => it.runs.includes(runId))
  return new ShipstepError(
    isElsewhere
      ? `${runId ? `Run "${runId}" is not` : 'No deploy on record is'} of that helmfile and environment`
      : `Run "${runId}" is not part of any deploy on record that has changed something`,
    `${isElsewhere ? 'Check -e, -f and their variables. ' : ''}These can be named:${listDeploys(changed)}`,
  )
}

function listDeploys(deploys: Deploy[]): string {
  const describe = (deploy: Deploy): string => {
    const { runs, helmfile, environment, state } = deploy
    const origin = `${helmfile?.file ?? 'no helmfile'}${environment ? `, environment ${environment}` : ''}`
    return `\n  ${runs.at(-1)}: ${origin}; ${listOf(touchedReleases(deploy), 3) || 'no release'}; ${state.replace('-', ' ')}`
  }
  return deploys.map(describe).join('')
}
