import { distinctFindings, type Finding } from '../../plan/model/finding.ts'
import { type ApplierName, asApplied, type Delivery } from '../../plan/rules/manifest/support/rule.ts'
import { readManifests } from '../../plan/sources/manifests/read.ts'
import type { Session, SessionConfig } from '../../state/session.ts'
import {
  type CheckInput,
  type CheckSource,
  type OlderInput,
  type OlderState,
  readInput,
  readOlder,
} from './input.ts'
import { type CheckOptions, checkManifests, deliveryOf } from './manifests.ts'
import type { CheckResult } from './result.ts'

export interface CheckRequest
  extends Pick<CheckOptions, 'namespace' | 'followsApplications' | 'kubeVersion' | 'skip'> {
  source: CheckSource
  applier: ApplierName | undefined
  /** The file with the Argo CD Application that syncs the manifests. */
  applicationFile: string | undefined
  older: OlderState | undefined
  live: boolean
  sandbox: boolean
}

/** `check`: finds what will fail in some manifests, or in the project. It imports the heavier code only if a flag needs it. */
export async function check(config: SessionConfig, request: CheckRequest): Promise<CheckResult> {
  const { source, applicationFile, namespace, followsApplications, kubeVersion, skip } = request
  const hasPaths = source.paths.length > 0
  if (request.live && !hasPaths) (await import('../helm-variables.ts')).refuseReleaseVariables(config.env)
  const applications = applicationFile ? await readManifests([applicationFile], source.stdin()) : undefined
  const session = request.live ? await (await import('../connect.ts')).connect(config) : undefined
  const input = await readInput(config, source, session)
  const older = request.older && (await readOlder(config, source, request.older))

  const applier = request.applier ?? defaultApplier(request)
  const options = { applier, namespace, applications, followsApplications, kubeVersion, skip }
  // For the helmfile, `readInput` has already planned against the live cluster.
  const judges = { older, live: hasPaths ? session : undefined, sandbox: request.sandbox }
  const otherFindings = await planFindings(config, input, deliveryOf(options), judges)
  return checkManifests(
    { ...input, problems: [...input.problems, ...(older?.problems ?? [])] },
    { ...options, projectFindings: input.projectFindings, otherFindings },
  )
}

function defaultApplier({ followsApplications, source }: CheckRequest): ApplierName {
  if (followsApplications) return 'argocd'
  return source.paths.length > 0 ? 'kubectl' : 'helm'
}

/** Plans the input against an older state, the live cluster or a sandbox, whichever are given, and returns the findings. */
async function planFindings(
  config: SessionConfig,
  input: CheckInput,
  delivery: Delivery,
  { older, live, sandbox }: { older: OlderInput | undefined; live: Session | undefined; sandbox: boolean },
): Promise<Finding[]> {
  if (!older && !live && !sandbox) return []
  const { asBundle, findingsBetween, withServersVerdicts } = await import('./against.ts')
  const { readLiveFindings } = await import('./server/live.ts')
  const objects = asApplied(input.manifests, delivery)
  const olderObjects = asApplied(older?.manifests ?? [], delivery)

  const compare = ({ bundles }: OlderInput): Promise<Finding[]> =>
    bundles
      ? findingsBetween(bundles, input.bundles ?? [], config.secrets, input.ofProject)
      : findingsBetween([asBundle(olderObjects)], [asBundle(objects)], config.secrets)
  const ofComparison = older ? await compare(older) : []
  const ofCluster = live ? await readLiveFindings(live, objects) : []
  if (!sandbox) return [...ofComparison, ...ofCluster]

  const { checkInSandbox } = await import('./server/sandbox.ts')
  const ofSandbox = await checkInSandbox(config, delivery.kubeVersion, objects, olderObjects)
  return distinctFindings([...withServersVerdicts(ofComparison, ofSandbox), ...ofCluster])
}
