import { keyOf, type ObjectId } from '../../objects/object.ts'
import { type Application, hasServerSideApply, SERVER_SIDE } from './application.ts'

const TOO_LONG = /metadata\.annotations: Too long/
const REFUSED_OBJECT = /(\w+)(?:\.([\w.-]+))? "([^"]+)" is invalid: \[?metadata\.annotations: Too long/g

/** The objects on which its last sync has met "Too long". Empty unless it is still stuck on them. */
export function stuckObjects({ spec, status }: Application): ObjectId[] {
  const { phase, message = '', syncResult } = status?.operationState ?? {}
  if (phase === 'Succeeded' || status?.sync?.status === 'Synced') return []
  const results = (syncResult?.resources ?? []).filter((result) => TOO_LONG.test(result.message ?? ''))
  // Between two tries, only the message is left.
  const named = [...message.matchAll(REFUSED_OBJECT)].map(([, kind = '', group = '', name = '']) => ({
    group,
    kind,
    name,
  }))
  const objects = [...results, ...named].map(({ group = '', kind, name }): ObjectId => {
    const listed = status?.resources?.find(
      (it) => (it.group ?? '') === group && it.kind === kind && it.name === name,
    )
    return { group, kind, namespace: (listed ? listed.namespace : spec.destination.namespace) ?? '', name }
  })
  return [...new Map(objects.map((id) => [keyOf(id), id])).values()]
}

/** An operation keeps the options that it began with, so its retries meet "Too long" for ever. A person's is never ended. */
export function isRetryingInVain(application: Application): boolean {
  const { phase, operation } = application.status?.operationState ?? {}
  return (
    phase === 'Running' &&
    application.operation?.initiatedBy?.automated === true &&
    operation?.initiatedBy?.automated === true &&
    hasServerSideApply(application) &&
    !operation.sync?.syncOptions?.includes(SERVER_SIDE) &&
    stuckObjects(application).length > 0
  )
}
