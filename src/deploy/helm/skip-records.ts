import type { Revision } from '../../clients/helm/records.ts'
import { HelmfileError } from '../../clients/helmfile/cli.ts'
import { namespacedName } from '../../objects/object.ts'
import type { Release } from '../../plan/sources/helm/release.ts'
import { toRenderCacheEntry } from '../../plan/sources/helm/render/inputs.ts'
import type { Ledger } from '../../state/ledger/format.ts'
import type { RenderCacheEntry } from '../../state/ledger/render-cache.ts'
import type { RunContext } from '../run.ts'

/**
 * Returns the render cache's entry for a deployed revision, if it has one. An install gets none, since it says nothing
 * of how an upgrade renders.
 */
export async function readCacheEntries(
  release: Release,
  revision: Revision | undefined,
): Promise<RenderCacheEntry[]> {
  const { render, action, history } = release
  if (!render?.inputs || action !== 'upgrade' || revision?.status !== 'deployed') return []
  const isItsOwn = revision.record.uid !== history?.latest.record.uid
  const entry = toRenderCacheEntry(release, render, await revision.content(), { isItsOwn })
  return entry ? [entry] : []
}

/** Marks a release's `postsync` hooks as owed before Helm starts, since nothing tells shipstep when they have run. */
export function withHooksOwed(ledger: Ledger, release: Release): Ledger {
  const hasHooks =
    release.action !== 'uninstall' && release.settings.helmfileHooks.some(({ event }) => event === 'postsync')
  return hasHooks
    ? { ...ledger, owedHooks: [...new Set([...ledger.owedHooks, namespacedName(release)])] }
    : ledger
}

/**
 * Runs helmfile, and then clears the owed hooks of the releases that did not fail. helmfile names each failed release,
 * even if only its hook failed.
 */
export async function runAndSettleHooks(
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
