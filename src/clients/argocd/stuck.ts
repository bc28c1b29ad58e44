import { keyOf, type ObjectId } from '../../objects/object.ts'
import { type Application, hasServerSideApply, SERVER_SIDE } from './application.ts'

const TOO_LONG = /metadata\.annotations: Too long/
const REFUSED_OBJECT = /(\w+)(?:\.([\w.-]+))? "([^"]+)" is invalid: \[?metadata\.annotations: Too long/g

/** Returns the objects on which the Application's last sync failed with "Too long", if it is still stuck on them. */
export function tooLongObjects({ spec, status }: Application): ObjectId[] {
  const { phase, message = '', syncResult } = status?.operationState ?? {}
  if (phase === 'Succeeded' || status?.sync?.status === 'Synced') return []
  const results = (syncResult?.resources ?? []).filter((result) => TOO_LONG.test(result.message ?? ''))
  // Between two retries Argo CD clears the results, so the objects are also taken from the message.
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

/**
 * Whether an automated sync keeps retrying client-side after server-side apply was turned on. An operation keeps the
 * options that it began with, so it would fail with "Too long" for ever.
 */
export function isRetryingClientSide(application: Application): boolean {
  const { phase, operation } = application.status?.operationState ?? {}
  return (
    phase === 'Running' &&
    application.operation?.initiatedBy?.automated === true &&
    operation?.initiatedBy?.automated === true &&
    hasServerSideApply(application) &&
    !operation.sync?.syncOptions?.includes(SERVER_SIDE) &&
    tooLongObjects(application).length > 0
  )
}
