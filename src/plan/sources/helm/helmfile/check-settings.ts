import { isFlagOn, parseHelmfileArgs } from '../../../../clients/helm/flags.ts'
import type { DeclaredRelease } from '../../../../clients/helmfile/state.ts'
import { maskArgument } from '../../../../clients/helmfile/sync-command.ts'
import { namespacedName } from '../../../../objects/object.ts'
import { shellCommand } from '../../../../util/text.ts'
import { distinctFindings, type Finding } from '../../../model/finding.ts'

export interface SettingsContext {
  helmMajor: number
  /** The run's context, or undefined if there is no cluster to compare with. */
  context: string | undefined
  /** shipstep's own command line, if that names no context. */
  unpinnedCommand?: string[]
}

/** What in the helmfile would send the sync elsewhere, cancel shipstep's flags, or fail half-way. */
export function settingFindings(releases: DeclaredRelease[], settings: SettingsContext): Finding[] {
  const fix = contextAdvice(releases, settings.unpinnedCommand)
  const findings = releases.flatMap((release) => [
    ...clusterFindings(release, settings.context, fix),
    ...argumentFindings(release),
    ...(release.installed ? helmFindings(release, settings.helmMajor) : []),
  ])
  return distinctFindings(findings)
}

/** Suggests the command with --context, if every release names the same one. shipstep never picks a cluster by itself. */
export function contextAdvice(
  releases: DeclaredRelease[],
  command: string[] | undefined,
): string | undefined {
  const [context, ...others] = new Set(releases.map((it) => it.context))
  if (!command || !context || others.length > 0) return undefined
  const words = command
    .map((word, index) => maskArgument(word, command[index - 1]))
    .toSpliced(command.includes('--') ? command.indexOf('--') : command.length, 0, '--context', context)
  return `Every release names context "${context}". If that cluster is meant, run:\n${shellCommand(words)}`
}

export function isMeantFor(release: DeclaredRelease, context: string): boolean {
  return clusterFindings(release, context).length === 0
}

function clusterFindings(release: DeclaredRelease, pinned: string | undefined, fix?: string): Finding[] {
  if (pinned === undefined) return []
  const named = release.flags.filter(({ name }) => name === '--kube-context').map(({ value }) => value)
  const contexts = [release.context, ...named].filter((context) => context && context !== pinned)
  const overrides = release.flags.filter(({ name }) => /^--(kubeconfig|kube-apiserver)$/.test(name))
  return [
    ...contexts.map((context) => ({
      rule: 'other-cluster',
      severity: 'error' as const,
      message: `Release ${namespacedName(release)} is meant for context "${context}", but this run is on "${pinned}"`,
      fix: fix ?? 'Pass that --context, or leave the release out with --release-selector.',
    })),
    ...overrides.map(({ name }) => ({
      rule: 'other-cluster',
      severity: 'error' as const,
      message: `${name} in the Helm arguments could send release ${namespacedName(release)} to another cluster`,
      fix: `Remove it, and choose the cluster with shipstep's --kubeconfig and --context.`,
    })),
  ]
}

function argumentFindings({ file }: DeclaredRelease): Finding[] {
  const mangled = [file.syncArgs, file.args].flatMap((args) => parseHelmfileArgs(args).mangled)
  // helmfile puts `args` last, so they would undo the flag that protects managed Namespaces.
  const cancelling = parseHelmfileArgs(file.args).flags.filter(({ name }) => name === '--create-namespace')
  return [
    ...mangled.map((name) =>
      settingFinding(
        `${file.path}: helmfile would mangle the argument ${name}`,
        'Write it as --flag=value, without spaces or quotes.',
      ),
    ),
    ...cancelling.map(({ name }) =>
      settingFinding(
        `${file.path}: ${name} in helmDefaults.args overrides shipstep's flags`,
        'Use the createNamespace setting instead.',
      ),
    ),
  ]
}

function helmFindings(release: DeclaredRelease, helmMajor: number): Finding[] {
  const { flags } = release
  const serverSide = flags.filter(({ name }) => /^--server-?side$/i.test(name))
  const has = (what: string, fix: string): Finding =>
    settingFinding(`Release ${namespacedName(release)} has ${what}`, fix)
  const checks: [boolean, Finding][] =
    helmMajor >= 4
      ? [
          [
            serverSide.some(({ name, value }) => name !== '--server-side' || value !== 'true'),
            has(
              'a server-side setting other than --server-side=true, which shipstep passes',
              'Remove it from args, syncArgs or --sync-arg.',
            ),
          ],
          [
            isFlagOn(flags, '--force', '--force-replace'),
            has(
              '`force: true`, with which every server-side upgrade fails',
              'Remove it. To let the chart win conflicts, pass --force-conflicts.',
            ),
          ],
          [
            isFlagOn(flags, '--recreate-pods'),
            has('`recreatePods: true`, which Helm 4 rejects', 'Remove it.'),
          ],
        ]
      : ['--server-side', '--force-conflicts', '--force-replace', '--rollback-on-failure'].map((flag) => [
          flags.some(({ name }) => name === flag),
          has(`${flag}, which Helm 3 rejects`, 'Remove it, or choose Helm 4 with --helm-binary.'),
        ])
  checks.push([
    flags.some(({ name }) => name === '--dry-run'),
    has(
      '--dry-run, so the sync would pass without deploying',
      "Remove it, and use shipstep's own --dry-run.",
    ),
  ])
  return checks.filter(([applies]) => applies).map(([, finding]) => finding)
}

function settingFinding(message: string, fix: string): Finding {
  return { rule: 'helm-settings', severity: 'error', message, fix }
}
