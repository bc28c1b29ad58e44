import { recordStorage } from '../clients/helm/records.ts'
import { ShipstepError } from '../util/errors.ts'

/**
 * Refuses the variables from which Helm would take its cluster or its user, since shipstep takes both from the
 * kubeconfig.
 */
export function refuseConnectionVariables(env: NodeJS.ProcessEnv): void {
  // Helm passes all these variables to its plugins, as '' or `false` where they are not set.
  const names = Object.keys(env).filter(
    (name) => /^HELM_KUBE(?!CONTEXT$)/.test(name) && env[name] && env[name] !== 'false',
  )
  if (names.length === 0) return
  throw new ShipstepError(
    `shipstep does not heed ${names.sort().join(', ')}, so it could reach another cluster than Helm would, or act as another user`,
    `Unset ${names.length > 1 ? 'them' : 'it'}, and name the cluster and the user in a kubeconfig.`,
  )
}

/** Refuses the variables that a command which works on Helm's releases cannot honour. */
export function refuseReleaseVariables(env: NodeJS.ProcessEnv): void {
  recordStorage(env)
  if (env.HELMFILE_INTERACTIVE === 'true')
    throw new ShipstepError(
      'HELMFILE_INTERACTIVE asks for a confirmation, and shipstep never prompts',
      'Unset it. To review a deploy first, run `shipstep plan -o json`, and give that file to --plan.',
    )
}

/** Refuses the variable with which `helmfile apply` takes drift back. */
export function refuseThreeWayDiff(env: NodeJS.ProcessEnv): void {
  if (env.HELM_DIFF_THREE_WAY_MERGE === 'true')
    throw new ShipstepError(
      'HELM_DIFF_THREE_WAY_MERGE asks for drift to be taken back, which `shipstep apply` never does',
      'Unset it, or run `shipstep sync`.',
    )
}
