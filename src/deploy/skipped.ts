import type { Revision } from '../clients/helm/records.ts'
import { HelmfileError } from '../clients/helmfile/cli.ts'
import { namespacedName } from '../objects/object.ts'
import { isSkipped, type Release } from '../plan/sources/helm/release.ts'
import { toRenderCacheEntry } from '../plan/sources/helm/render/inputs.ts'
import { type Ledger, withRollbackPoint } from '../state/ledger/format.ts'
import { type RenderCacheEntry, withRenderCacheEntries } from '../state/ledger/render-cache.ts'
import { withRelease } from '../state/ledger/rollback-point.ts'
import type { Execution } from './deploy.ts'
import { touchedRelease } from './plan-note.ts'
import type { RunContext } from './run.ts'

// What the ledger has to know for a release to be skipped, now or in a later run.

/** They count as synced, and the plan has just shown that they render as they are on record. */
export async function noteSkipped({ run: { session, store }, plan, afterTask }: Execution): Promise<void> {
  const skipped = plan.releases.filter(isSkipped)
  const proofs = await Promise.all(skipped.map((it) => proofFor(it, it.history?.latest)))
  const asSynced = (ledger: Ledger, release: Release): Ledger => {
    const noted = afterTask(ledger, { kind: 'release', key: '', after: [], isRecorded: false, release }, true)
    // An upgrade has to notice if somebody changes it before the version is recorded.
    return noted.partial === ledger.partial
      ? noted
      : withRollbackPoint(noted, (point) =>
          withRelease(point, touchedRelease(release, release.history, { isInFlight: false })),
        )
  }
  await store.update(session.kube, (ledger) => ({
    ...skipped.reduce(asSynced, ledger),
    proofs: withRenderCacheEntries(ledger.proofs, proofs.flat()),
  }))
}

/** None or one. An install says nothing of how an upgrade renders. */
export async function proofFor(
  release: Release,
  revision: Revision | undefined,
): Promise<RenderCacheEntry[]> {
  const { render, action, history } = release
  if (!render?.inputs || action !== 'upgrade' || revision?.status !== 'deployed') return []
  const isItsOwn = revision.record.uid !== history?.latest.record.uid
  const proof = toRenderCacheEntry(release, render, await revision.content(), { isItsOwn })
  return proof ? [proof] : []
}

/** Before Helm starts. Nobody tells shipstep when the `postsync` hooks have run. */
export function withHooksOwed(ledger: Ledger, release: Release): Ledger {
  const hasHooks =
    release.action !== 'uninstall' && release.settings.helmfileHooks.some(({ event }) => event === 'postsync')
  return hasHooks
    ? { ...ledger, owedHooks: [...new Set([...ledger.owedHooks, namespacedName(release)])] }
    : ledger
}

/** A helmfile that has come to its end names each release that has failed, be it in a hook. */
export async function withHooksSettled(
  { session, store, report }: RunContext,
  helmfile: () => Promise<unknown>,
): Promise<void> {
  const [ending] = await Promise.allSettled([helmfile()])
  const error: unknown = ending.status === 'rejected' ? ending.reason : undefined
  const hasNamedFailures = error instanceof HelmfileError && error.outputMatches(/failed processing release /)
  const hasFinished = ({ name }: Release): boolean =>
    !error ||
    (hasNamedFailures &&
      !error.outputMatches(new RegExp(`failed processing release ${name.replace(/\W/g, '.')}:`)))
  const finished = [...report.begun].filter(hasFinished).map(namespacedName)
  if (finished.length > 0)
    await store.update(session.kube, (ledger) => ({
      ...ledger,
      owedHooks: ledger.owedHooks.filter((it) => !finished.includes(it)),
    }))
  if (ending.status === 'rejected') throw ending.reason
}
