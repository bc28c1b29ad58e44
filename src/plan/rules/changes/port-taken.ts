import { isService, SERVICES } from '../../../objects/kinds.ts'
import { describeObject, keyOf } from '../../../objects/object.ts'
import { nodePortsOf } from '../../../objects/workload.ts'
import { futureStateOf, type ObjectTimeline, writeAt } from '../future-state/future-state.ts'
import { chartHookScripts, hasWord, helmfileHookCommands } from '../future-state/hook-scripts.ts'
import { END, type Moment } from '../future-state/schedule.ts'
import { type ChangeRule, eachChange, type RuleVerdict } from '../rule.ts'
import { kubectlCommand } from '../wording.ts'

export const portTaken: ChangeRule = {
  id: 'port-taken',
  check: eachChange(({ id, before, desired, refusal }, changeSet, context): RuleVerdict[] => {
    if (!isService(id) || !desired) return []
    const future = futureStateOf(changeSet)
    const at = future.schedule.momentOf(desired)
    const wanted = nodePortsOf(desired.manifest).filter((port) => !nodePortsOf(before).includes(port))
    const rivals = wanted.flatMap((port) =>
      future
        .search([SERVICES], {
          namespace: '',
          topic: `${port}`,
          matches: (it) => nodePortsOf(it).includes(port),
        })
        .timelines.filter((other) => keyOf(other.id) !== keyOf(id))
        .map((other) => ({ port, other })),
    )
    if (
      refusal?.reason === 'port-taken' &&
      !rivals.some(({ port, other }) => nodePortsOf(other.now).includes(port))
    )
      return [
        {
          severity: 'error',
          message: `A Service that this user cannot see has its node port: ${refusal.message}`,
          fix: 'Give it another port.',
        },
      ]
    if (rivals.length === 0) return []
    const soFar = changeSet.units.slice(0, changeSet.units.indexOf(desired.unit) + 1)
    const [commands, scripts] = [helmfileHookCommands(soFar, 'presync'), chartHookScripts(soFar, 'pre-')]
    return rivals
      .filter(({ port, other }) => holdsPort(other, port, at))
      .map(({ port, other }) => {
        const holder = describeObject(other.id)
        const verdict = holdsPort(other, port, END)
          ? {
              message: `It and ${holder} both want node port ${port}. Two Services cannot share one, whatever their protocols`,
              fix: 'Give each a port of its own, or put both ports in one Service.',
            }
          : {
              message: `It wants node port ${port}, which ${holder} lets go of only later in the sync`,
              fix: `Give it another port, or delete ${holder} first, in a step or with this command:\n${kubectlCommand(context, 'delete', other.id)}`,
            }
        // A hook may delete the port's holder, if that exists now and no release applies it again.
        const mayGo = other.now !== undefined && !other.change?.desired
        const isDeleted =
          mayGo && [...commands, ...scripts].some((it) => hasWord(it, 'delete') && hasWord(it, other.id.name))
        return {
          ...verdict,
          severity: isDeleted ? 'warning' : 'error',
          isAcceptable: mayGo && commands.length > 0,
        }
      })
  }),
}

/**
 * Whether the Service holds the port at that moment. Only a port that it has or asks for counts, since a dry run
 * allocates ports that the real write will not get.
 */
function holdsPort(service: ObjectTimeline, port: number, moment: Moment): boolean {
  const has = nodePortsOf(service.now).includes(port)
  const write = writeAt(service, moment)
  if (!write) return has
  const asks = nodePortsOf(write.change?.desired?.manifest ?? write.object).includes(port)
  return (has || asks) && nodePortsOf(write.object).includes(port)
}
