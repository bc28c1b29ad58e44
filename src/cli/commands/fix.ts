import { withoutSettledWarnings } from '../../clients/argocd/ownership.ts'
import { type FollowUpOptions, followUp } from '../../commands/fix-applications.ts'
import { withoutRepeats } from '../../deploy/repairs.ts'
import { argoCdTool } from '../../deploy/step-api/argocd.ts'
import type { Manifest } from '../../objects/object.ts'
import type { ApplierLookup } from '../../repair/destination.ts'
import { resolveKinds } from '../../repair/list.ts'
import { createApplierLookup } from '../../repair/next-applier.ts'
import { fix } from '../../repair/repair.ts'
import type { Repairs } from '../../repair/results.ts'
import { readStuckApplications } from '../../repair/stuck-applications.ts'
import { withLock } from '../../state/lock/with-lock.ts'
import type { Session } from '../../state/session.ts'
import { ShipstepError } from '../../util/errors.ts'
import { connect } from '../connect.ts'
import type { Host } from '../host.ts'
import { fixText } from '../output/repairs.ts'
import { describeStuck } from '../output/scan.ts'
import { renderIfNamed, type SelectionFlags, selectionOf } from '../selection.ts'

interface FixFlags extends SelectionFlags, FollowUpOptions {
  manifests: string[]
  lockTimeout: number
}

export async function run(host: Host, flags: FixFlags): Promise<number> {
  const { dryRun = false, manager } = flags
  const manifests = await readNextManifests(host, flags.manifests)
  const session = await connect(host, flags)
  const options = { ...selectionOf(flags), ...session.overrides }

  const read = async (): Promise<ApplierLookup> => {
    // Fails on a misspelt kind, before the lock is written.
    resolveKinds(await session.kube.discover(), options)
    return createApplierLookup(session, { rendered: await renderIfNamed(session), manifests, manager })
  }
  const write = async (writer: Session, lookUpApplier: ApplierLookup): Promise<number> => {
    const repairs = await fix({ ...writer, lookUpApplier }, writer.access, options)
    const onRepairs = (more: Repairs): void =>
      void repairs.objects.push(...withoutRepeats([repairs], more).objects)
    const stuck = await readStuckApplications(writer, options)
    if (!flags.enableServerSide && !flags.syncApplications)
      for (const it of stuck) writer.log.warn(describeStuck(it))
    const named = [...stuck.map(({ application }) => application), ...flags.argocdApplication]
    const applications = await followUp(argoCdTool(writer, onRepairs, manifests), repairs, {
      ...flags,
      argocdApplication: named,
    })
    const report = {
      runId: writer.access.mode === 'write' ? writer.access.runId : null,
      dryRun,
      ...withoutSettledWarnings(repairs, writer.nowServerSide),
      applications,
    }
    host.terminal.result(report, (paint) => fixText(report, paint))
    const outcomes = [...repairs.objects, ...applications].map(({ outcome }) => outcome)
    if (!report.complete || outcomes.includes('failed')) return 1
    if (!outcomes.includes('blocked')) return 0
    return dryRun ? 2 : 1
  }
  if (dryRun) return write(session, await read())
  return withLock(session, { command: 'fix', lockTimeoutMs: flags.lockTimeout }, { read, write })
}

/** All or nothing, since a manifest that is missed changes which fields are kept. */
async function readNextManifests(host: Host, paths: string[]): Promise<Manifest[]> {
  if (paths.length === 0) return []
  const { readManifests } = await import('../../plan/sources/manifests/read.ts')
  const { manifests, problems } = await readManifests(paths, host.stdin())
  const [problem] = problems
  if (problem)
    throw new ShipstepError(`${[problem.file, problem.line].filter(Boolean).join(':')}: ${problem.message}`)
  if (manifests.length === 0)
    throw new ShipstepError(`${paths.join(', ')} holds no manifest`, 'Check --manifests.')
  return manifests.map(({ manifest }) => manifest)
}
