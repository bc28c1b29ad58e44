import { checkManifests, deliveryOf, exitCodeOf } from '../../check/check.ts'
import { ShipstepError } from '../../errors.ts'
import type { ManifestSet } from '../../manifests/parse.ts'
import { readManifests } from '../../manifests/read.ts'
import { type CheckFormat, formatCheck } from '../../report/check.ts'
import { requireKnownRules } from '../../rules/catalogue.ts'
import type { Finding, Severity } from '../../rules/finding.ts'
import type { Applier, Subject } from '../../rules/manifest/support/subject.ts'
import { subjectsOf } from '../../rules/manifest/support/subject.ts'
import type { SessionFlags } from '../connect.ts'
import type { Host } from '../host.ts'

interface CheckFlags extends SessionFlags {
  applier?: Applier
  application?: string
  namespace?: string
  skip: string[]
  failOn: Severity
  live?: boolean
  sandbox?: boolean
  kubeVersion?: string
  upgrades?: string
  output: CheckFormat
}

export async function run(host: Host, flags: CheckFlags, paths: string[]): Promise<number> {
  const { application, namespace, live, file } = flags
  const skip = flags.skip.flatMap((list) => list.split(','))
  requireKnownRules(skip)
  if (paths.length > 0 && (live || file)) {
    throw new ShipstepError(
      `${live ? '--live' : '--file'} is about the helmfile, and cannot go with paths`,
      'Check the paths and the helmfile in two runs.',
    )
  }
  if (application && (flags.applier ?? 'argocd') !== 'argocd')
    throw new ShipstepError(
      `--application cannot go with --applier ${flags.applier}`,
      'Leave out one of them.',
    )

  if (flags.kubeVersion && !flags.sandbox)
    throw new ShipstepError('--kube-version is the version of the sandbox', 'Add --sandbox.')

  const applications = application ? await readManifests([application], host.stdin()) : undefined
  const { input, projectFindings } =
    paths.length > 0
      ? { input: await readManifests(paths, host.stdin()), projectFindings: [] }
      : await readProject(host, flags)
  const applier = flags.applier ?? (paths.length > 0 ? 'kubectl' : 'helm')
  const options = { applier, namespace, applications, skip, projectFindings }
  const serverFindings = flags.sandbox
    ? await askSandbox(host, flags.kubeVersion, subjectsOf(input.manifests, deliveryOf(options)))
    : []
  const result = checkManifests(input, { ...options, serverFindings })
  host.terminal.print(formatCheck(result, flags.output, host.terminal.paint))
  return exitCodeOf(result, flags.failOn)
}

/** Loaded only here, so that a check of files does not pay for the cluster's client. */
async function readProject(
  host: Host,
  flags: CheckFlags,
): Promise<{ input: ManifestSet; projectFindings: Finding[] }> {
  const { connect, helmfileOptionsOf, surroundingsOf } = await import('../connect.ts')
  const { checkProject } = await import('../../check/project.ts')
  const options = { upgrades: flags.upgrades, helmfile: helmfileOptionsOf(flags) }
  const session = flags.live ? await connect(host, flags) : undefined
  const { manifests, findings } = await checkProject(options, surroundingsOf(host), session)
  return { input: { manifests, skipped: 0, problems: [] }, projectFindings: findings }
}

async function askSandbox(host: Host, minor: string | undefined, subjects: Subject[]): Promise<Finding[]> {
  const { surroundingsOf } = await import('../connect.ts')
  const { withSandbox } = await import('../../sandbox/sandbox.ts')
  const { serverFindings } = await import('../../check/server.ts')
  return withSandbox(surroundingsOf(host), { minor, withControllers: false }, (sandbox) => {
    if (sandbox.gaps.length > 0)
      throw new ShipstepError(sandbox.gaps.join('. '), 'Name other binaries, or leave out --kube-version.')
    return serverFindings(sandbox, subjects)
  })
}
