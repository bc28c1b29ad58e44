import type { Status } from '../commands/status.ts'
import { nameOf } from '../objects/object.ts'
import { listOf } from '../rules/wording.ts'
import { formatDuration } from '../units.ts'
import { sections } from './notes.ts'
import { stepTable } from './run.ts'
import { count, type Paint, printable, table } from './text.ts'

const RUNS_SHOWN = 5

export function statusText(status: Status, now: number, paint: Paint): string {
  const { version, pending, runs, lock, restorable, paused, remaining, upgradingTo, rollback, spared } =
    status
  const ago = (time: string): string => `${formatDuration(now - Date.parse(time))} ago`
  const facts = [
    ['Deployed', version ?? 'not on record; the first `up` needs --from'],
    ['Pending', pending.join(', ') || 'none'],
    ...(remaining.length > 0
      ? [['Remaining', `${remaining.join(', ')}, to be synced before ${upgradingTo} is recorded`]]
      : []),
    ...(rollback
      ? [
          [
            'Rollback',
            `${rollback.state === 'rolling-back' ? 'was interrupted, and will finish undoing' : 'would undo'} run ${rollback.runs.join(', ')}`,
          ],
        ]
      : []),
    [
      'Lock',
      lock ? `held by ${lock.holder}${lock.renewedAt ? `, renewed ${ago(lock.renewedAt)}` : ''}` : 'free',
    ],
    ...(spared.length > 0
      ? [['Spared', `${listOf(spared.map(nameOf))}; \`shipstep plan\` says what is left to decide`]]
      : []),
    ...(paused.length > 0
      ? [['Paused', `auto-sync of ${paused.join(', ')}; the next \`up\` resumes it`]]
      : []),
  ]
  return sections(
    facts.map(([label = '', value = '']) => `${paint('bold', label.padEnd(9))} ${printable(value)}`),
    ...runs
      .slice(0, RUNS_SHOWN)
      .map((run) => [
        printable(
          `Run ${run.id}: ${run.command}${run.to && run.command !== 'sync' ? ` to ${run.to}` : ''}, by ${run.operator}, ${ago(run.startedAt)}, ${run.status}`,
        ),
        ...stepTable(run.steps, paint).map((line) => `  ${line}`),
        ...(run.accepted ?? []).map(({ rule, name, by }) =>
          printable(`  Accepted ${rule}${name ? ` of ${name}` : ''}, through ${by}`),
        ),
      ]),
    restorable
      ? table(
          ['RESTORABLE RUN', 'BACKUPS'],
          restorable.map(({ runId, objects }) => [runId, count(objects, 'object')]),
          paint,
        )
      : [
          'The runs that can be restored are not shown: this user may not list Secrets in the state namespace.',
        ],
  )
}
