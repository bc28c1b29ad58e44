import { checkManifests, deliveryOf, exitCodeOf } from '../../commands/check/check.ts'
import { type CheckInput, type CheckSource, readInput, readOlder } from '../../commands/check/input.ts'
import { distinctFindings, type Finding, type Severity } from '../../plan/model/finding.ts'
import { requireKnownRules } from '../../plan/rules/catalogue.ts'
import { type ApplierName, asApplied, type Delivery } from '../../plan/rules/manifest/support/rule.ts'
import { readManifests } from '../../plan/sources/manifests/read.ts'
import type { Session } from '../../state/session.ts'
import { ShipstepError } from '../../util/errors.ts'
import { refuseReleaseVariables } from '../helm-variables.ts'
import type { Host } from '../host.ts'
import { type CheckFormat, formatCheck } from '../output/check.ts'
import { helmfileOptionsOf, type SessionFlags, sessionRuntime } from '../session-flags.ts'

interface CheckFlags extends SessionFlags {
  applier?: ApplierName
  application?: string
  applications?: boolean
  namespace?: string
  exclude: string[]
  kustomize?: boolean
  against?: string
  againstRef?: string
  skip: string[]
  failOn: Severity
  live?: boolean
  sandbox?: boolean
  kubeVersion?: string
  upgrades?: string
  output: CheckFormat
}

export async function run(host: Host, flags: CheckFlags, paths: string[]): Promise<number> {
  const { application, namespace, kubeVersion, exclude, kustomize = false, against, againstRef } = flags
  const skip = flags.skip.flatMap((list) => list.split(','))
  requireKnownRules(skip)
  refuseClashes(flags, paths)
  if (flags.live && paths.length === 0) refuseReleaseVariables(host.env)

  const applications = application ? await readManifests([application], host.stdin()) : undefined
  const session = flags.live ? await (await import('../connect.ts')).connect(host, flags) : undefined
  const source: CheckSource = {
    paths,
    walk: { exclude, kustomize },
    upgrades: flags.upgrades,
    helmfile: helmfileOptionsOf(flags),
  }
  const input = await readInput(source, sessionRuntime(host), host.stdin(), session)
  const older =
    (against ?? againstRef) === undefined
      ? undefined
      : await readOlder(source, { path: against, ref: againstRef }, sessionRuntime(host))

  const applier = flags.applier ?? (flags.applications ? 'argocd' : paths.length > 0 ? 'kubectl' : 'helm')
  const options = {
    applier,
    namespace,
    applications,
    followsApplications: flags.applications,
    kubeVersion,
    skip,
  }
  const otherFindings = await furtherFindings(
    host,
    flags,
    { input, older, delivery: deliveryOf(options) },
    paths.length > 0 ? session : undefined,
  )
  const result = checkManifests(
    { ...input, problems: [...input.problems, ...(older?.problems ?? [])] },
    { ...options, projectFindings: input.projectFindings, otherFindings },
  )
  host.terminal.print(formatCheck(result, flags.output, host.terminal.paint))
  return exitCodeOf(result, flags.failOn)
}

function refuseClashes(flags: CheckFlags, paths: string[]): void {
  const { application, applications, applier = 'argocd', against, againstRef, live, file, kustomize } = flags
  if (paths.length > 0 && file)
    throw new ShipstepError(
      '--file is about the helmfile, and cannot go with paths',
      'Check the paths and the helmfile in two runs.',
    )
  if (against === '' || againstRef === '')
    throw new ShipstepError('There is nothing to compare with', 'Give --against or --against-ref a value.')
  const clash = [
    application && applier !== 'argocd' && `--application cannot go with --applier ${applier}`,
    application && applications && '--application cannot go with --applications',
    against && againstRef && '--against cannot go with --against-ref',
    (against || againstRef) && live && '--live compares with the cluster, and cannot go with an older state',
    againstRef &&
      paths.includes('-') &&
      '--against-ref cannot go with standard input, which Git does not have',
  ].find(Boolean)
  if (clash) throw new ShipstepError(clash, 'Leave out one of them.')
  if (kustomize && paths.length === 0)
    throw new ShipstepError('--kustomize builds what is in a folder', 'Name one, such as `.`.')
}

/** Those that take an older state or an API server. Each is loaded only when a flag asks for it. */
async function furtherFindings(
  host: Host,
  flags: CheckFlags,
  {
    input,
    older,
    delivery,
  }: { input: CheckInput; older?: Omit<CheckInput, 'projectFindings'>; delivery: Delivery },
  session: Session | undefined,
): Promise<Finding[]> {
  const { sandbox, kubeVersion } = flags
  if (!older && !sandbox && !session) return []
  const { asBundle, findingsBetween, withServersVerdicts } = await import('../../commands/check/against.ts')
  const { liveFindings } = await import('../../commands/check/server/live.ts')
  const { sandboxFindings } = await import('../../commands/check/server/sandbox.ts')
  const [subjects, before] = [
    asApplied(input.manifests, delivery),
    asApplied(older?.manifests ?? [], delivery),
  ]
  const { secrets } = host.terminal
  const compared = !older
    ? []
    : older.bundles
      ? await findingsBetween(older.bundles, input.bundles ?? [], secrets, input.ofProject)
      : await findingsBetween([asBundle(before)], [asBundle(subjects)], secrets)
  const live = session ? await liveFindings(session, subjects) : []
  if (!sandbox) return [...compared, ...live]

  const { withSandbox } = await import('../../commands/sandbox/sandbox.ts')
  const verdicts = await withSandbox(
    sessionRuntime(host),
    { minor: kubeVersion, withControllers: false },
    async (it) => {
      if (it.gaps.length > 0)
        throw new ShipstepError(it.gaps.join('. '), 'Name other binaries, or leave out --kube-version.')
      const { connect } = await import('../connect.ts')
      const inside = {
        ...flags,
        kubeconfig: it.kubeconfig,
        context: it.kube.context.name,
        argocdContext: undefined,
      }
      return sandboxFindings(it, await connect(host, inside), subjects, before)
    },
  )
  return distinctFindings([...withServersVerdicts(compared, verdicts), ...live])
}
