import type { ReleaseHistory, Revision } from '../../../clients/helm/records.ts'
import type { Manifest } from '../../../objects/object.ts'
import type { Ledger } from '../../../state/ledger/format.ts'
import { union } from '../../../util/lists.ts'

/** A deployed revision that somebody has made with plain Helm or helmfile. */
export interface OutsideRevision {
  number: number
  /** The manifests of the revision before it, and of shipstep's last one. There are none if shipstep has rolled back to it. */
  earlier: Manifest[][]
}

export async function readOutsideRevision(
  { current, revisions }: ReleaseHistory,
  { deploys }: Ledger,
): Promise<OutsideRevision | undefined> {
  // Up to ledger format 3, revisions did not name their run.
  const isOwn = ({ runId, record }: Revision): boolean =>
    runId !== undefined ||
    deploys.some(({ releases }) => releases.some(({ after }) => after?.uid === record.uid))
  const older = revisions.filter(({ number, status }) => number < current.number && status === 'superseded')
  if (isOwn(current)) {
    const { description } = await current.content()
    const restored = older.find(({ number }) => description === `Rollback to ${number}`)
    return restored && !isOwn(restored) ? { number: restored.number, earlier: [] } : undefined
  }
  const contents = await Promise.all(
    union(older.slice(0, 1), older.filter(isOwn).slice(0, 1)).map((it) => it.content()),
  )
  return { number: current.number, earlier: contents.map(({ templates }) => templates()) }
}
