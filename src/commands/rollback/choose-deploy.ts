import { type Deploy, hasChanged, isUpgrade, touchedReleases } from '../../state/ledger/deploy.ts'
import type { Ledger } from '../../state/ledger/format.ts'
import { areAllOfOneHelmfile, areOfOneHelmfile } from '../../state/ledger/history.ts'
import type { HelmfileId } from '../../state/ledger/inventories.ts'
import { ShipstepError } from '../../util/errors.ts'
import { listOf } from '../../util/text.ts'

/** Which deploy to undo: the one of a run, or else the newest of a helmfile and an environment, as far as they are given. */
export interface DeployChoice {
  runId?: string
  environment?: string
  helmfile?: Pick<HelmfileId, 'file' | 'checkout'>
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
  // Versions go back one at a time, or the ledger would skip the steps of the later upgrade.
  const later = changed
    .slice(0, changed.indexOf(deploy))
    .find((it) => isUpgrade(it) && it.state !== 'rolled-back')
  if (later && isUpgrade(deploy) && deploy.state !== 'rolled-back')
    throw new ShipstepError(
      `The upgrade to ${deploy.to} cannot be rolled back, since the one to ${later.to} has come after it`,
      `Roll that back first, with \`shipstep rollback ${later.runs.at(-1)}\`.`,
    )
  return deploy
}

function deploysFitting(
  ledger: Ledger,
  deploys: Deploy[],
  { environment, helmfile }: DeployChoice,
): Deploy[] {
  const fitting = deploys.filter(
    ({ helmfile: own }) =>
      !own ||
      ((environment ?? own.environment) === own.environment && (helmfile?.file ?? own.file) === own.file),
  )
  // Many projects have a helmfile.yaml, so what this very checkout has deployed tells which is meant.
  const own = fitting.filter((it) => helmfile && it.helmfile?.checkout === helmfile.checkout)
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
    const { runs, helmfile, state } = deploy
    const origin = helmfile ? `${helmfile.file}, environment ${helmfile.environment}` : 'no helmfile'
    return `\n  ${runs.at(-1)}: ${origin}; ${listOf(touchedReleases(deploy), 3) || 'no release'}; ${state.replace('-', ' ')}`
  }
  return deploys.map(describe).join('')
}
