/** A release of a `PaperCluster`, as `readHistory` would give it. */
export function historyOf(paper, name: string, abandoned = new Set()) {
  const revisions = (paper.revisions.get(name) ?? []).toReversed().map((stored) => ({
    number: stored.number,
    status: stored.status.startsWith('pending') && abandoned.has(stored.uid) ? 'failed' : stored.status,
    runId: stored.runId,
    record: { uid: stored.uid },
    stored,
    content: async () => ({
      contentHash: stored.content,
      description: stored.description ?? '',
      templates: () => [
        { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data: { v: stored.content } },
      ],
      hooks: () => [],
    }),
  }))
  const [latest] = revisions
  return (
    latest && { revisions, latest, current: revisions.find(({ status }) => status === 'deployed') ?? latest }
  )
}
