import { withoutServerSideAdvice } from '../../clients/argocd/ownership.ts'
import { withoutRepeats } from '../../deploy/repairs.ts'
import { argoCdTool } from '../../deploy/step-api/argocd.ts'
import type { Manifest } from '../../objects/object.ts'
import type { ApplierLookup } from '../../repair/destination.ts'
import { resolveKinds } from '../../repair/list.ts'
import { createApplierLookup } from '../../repair/next-applier.ts'
import { fix } from '../../repair/repair.ts'
import type { FixOptions, FixReport, Repairs } from '../../repair/results.ts'
import { describeStuck, readStuckApplications } from '../../repair/stuck-applications.ts'
import { withLock } from '../../state/lock/with-lock.ts'
import type { Session, SessionConfig } from '../../state/session.ts'
import { ShipstepError } from '../../util/errors.ts'
import { connect } from '../connect.ts'
import { type FollowUp, type FollowUpOptions, followUp } from './applications.ts'
import { renderIfNamed } from './rendered.ts'

export interface FixRequest extends FollowUpOptions {
  selection: FixOptions
  /** The files and folders with what will be applied next. */
  manifestPaths: string[]
  stdin: () => NodeJS.ReadableStream
  lockTimeoutMs: number
}

export interface FixResult extends FixReport {
  /** The id under which the backups are kept, or null in a dry run. */
  runId: string | null
  dryRun: boolean
  applications: FollowUp[]
}

/** `fix`: removes large last-applied annotations, and moves the objects to server-side apply. */
export async function fixCluster(config: SessionConfig, request: FixRequest): Promise<FixResult> {
  const { dryRun, selection, lockTimeoutMs } = request
  const manifests = await readNextManifests(request)
  const session = await connect(config)
  const options = { ...selection, ...session.overrides }

  const read = async (): Promise<ApplierLookup> => {
    // Resolve the kinds now, so that a misspelt one fails before the lock is taken.
    resolveKinds(await session.kube.discover(), options)
    return createApplierLookup(session, {
      rendered: await renderIfNamed(session),
      manifests,
      manager: selection.manager,
    })
  }
  const write = async (writer: Session, lookUpApplier: ApplierLookup): Promise<FixResult> => {
    const repairs = await fix({ ...writer, lookUpApplier }, writer.access, options)
    const stuck = await readStuckApplications(writer, options)
    if (!request.enableServerSide && !request.syncApplications)
      for (const it of stuck) writer.log.warn(describeStuck(it))

    const onRepairs = (more: Repairs): void =>
      void repairs.objects.push(...withoutRepeats([repairs], more).objects)
    const applications = await followUp(argoCdTool(writer, onRepairs, manifests), repairs, {
      ...request,
      argocdApplication: [...stuck.map(({ application }) => application), ...request.argocdApplication],
    })
    return {
      runId: writer.access.mode === 'write' ? writer.access.runId : null,
      dryRun,
      ...withoutServerSideAdvice(repairs, writer.nowServerSide),
      applications,
    }
  }
  if (dryRun) return write(session, await read())
  return withLock(session, { command: 'fix', lockTimeoutMs }, { read, write })
}

/** Reads the manifests that will be applied next. Any problem is an error, since a missed one changes which fields are kept. */
async function readNextManifests({ manifestPaths: paths, stdin }: FixRequest): Promise<Manifest[]> {
  if (paths.length === 0) return []
  const { readManifests } = await import('../../plan/sources/manifests/read.ts')
  const { manifests, problems } = await readManifests(paths, stdin())
  const [problem] = problems
  if (problem)
    throw new ShipstepError(`${[problem.file, problem.line].filter(Boolean).join(':')}: ${problem.message}`)
  if (manifests.length === 0)
    throw new ShipstepError(`${paths.join(', ')} holds no manifest`, 'Check --manifests.')
  return manifests.map(({ manifest }) => manifest)
}
