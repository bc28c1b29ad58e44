import { isService, SERVICES } from '../../../objects/kinds.ts'
import { describeObject, keyOf } from '../../../objects/object.ts'
import { nodePortsOf } from '../../../objects/service.ts'
import { outlookOf, type Prospect, turnAt } from '../future-state/outlook.ts'
import { commandsOfHooks, hasWord, scriptsOfHooks } from '../future-state/programs.ts'
import { END, type Moment } from '../future-state/timeline.ts'
import { type ChangeRule, eachChange, type Verdict } from '../rule.ts'
import { kubectlOn } from '../wording.ts'

export const portTaken: ChangeRule = {
  id: 'port-taken',
  check: eachChange(({ id, before, desired, refusal }, changeSet, context): Verdict[] => {
    if (!isService(id) || !desired) return []
    const outlook = outlookOf(changeSet)
    const at = outlook.timeline.momentOf(desired)
    const wanted = nodePortsOf(desired.manifest).filter((port) => !nodePortsOf(before).includes(port))
    const rivals = wanted.flatMap((port) =>
      outlook
        .search([SERVICES], {
          namespace: '',
          topic: `${port}`,
          matches: (it) => nodePortsOf(it).includes(port),
        })
        .prospects.filter((other) => keyOf(other.id) !== keyOf(id))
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
    const [commands, scripts] = [commandsOfHooks(soFar, 'presync'), scriptsOfHooks(soFar, 'pre-')]
    return rivals
      .filter(({ port, other }) => holds(other, port, at))
      .map(({ port, other }) => {
        const holder = describeObject(other.id)
        const verdict = holds(other, port, END)
          ? {
              message: `It and ${holder} both want node port ${port}. Two Services cannot share one, whatever their protocols`,
              fix: 'Give each a port of its own, or put both ports in one Service.',
            }
          : {
              message: `It wants node port ${port}, which ${holder} lets go of only later in the sync`,
              fix: `Give it another port, or delete ${holder} first, in a step or with this command:\n${kubectlOn(context, 'delete', other.id)}`,
            }
        // A hook may delete a holder that is there now and that nothing applies again.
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

/** A dry run makes up ports that the real write will not get, so only those count that it has or asks for. */
function holds(service: Prospect, port: number, moment: Moment): boolean {
  const has = nodePortsOf(service.now).includes(port)
  const turn = turnAt(service, moment)
  if (!turn) return has
  const asks = nodePortsOf(turn.change?.desired?.manifest ?? turn.object).includes(port)
  return (has || asks) && nodePortsOf(turn.object).includes(port)
}
