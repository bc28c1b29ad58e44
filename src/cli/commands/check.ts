import { check } from '../../commands/check/check.ts'
import type { OlderState } from '../../commands/check/input.ts'
import { exitCodeOf } from '../../commands/check/manifests.ts'
import { requireKnownRules } from '../../plan/rules/catalogue.ts'
import { ShipstepError } from '../../util/errors.ts'
import type { FlagsOf } from '../flags/commands.ts'
import { sessionConfigOf } from '../flags/session-config.ts'
import type { Host } from '../host.ts'
import { formatCheck } from '../output/check.ts'

export async function run(host: Host, flags: FlagsOf<'check'>, paths: string[]): Promise<number> {
  const { exclude, kustomize, applier, namespace, kubeVersion, live, sandbox } = flags
  const skip = flags.skip.flatMap((list) => list.split(','))
  requireKnownRules(skip)
  refuseClashes(flags, paths)
  const result = await check(sessionConfigOf(host, flags), {
    source: { paths, walk: { exclude, kustomize }, modulesFolder: flags.upgrades, stdin: host.stdin },
    applier,
    applicationFile: flags.application,
    followsApplications: flags.applications,
    older: olderStateOf(flags),
    namespace,
    kubeVersion,
    skip,
    live,
    sandbox,
  })
  host.terminal.print(formatCheck(result, flags.output, host.terminal.paint))
  return exitCodeOf(result, flags.failOn)
}

function olderStateOf({ against, againstRef }: FlagsOf<'check'>): OlderState | undefined {
  if (againstRef) return { ref: againstRef }
  return against ? { path: against } : undefined
}

function refuseClashes(flags: FlagsOf<'check'>, paths: string[]): void {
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
