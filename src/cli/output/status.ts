import type { Status } from '../../commands/status.ts'
import { describeObject } from '../../objects/object.ts'
import type { RunRecord } from '../../state/ledger/run-record.ts'
import { listOf } from '../../util/text.ts'
import { formatDuration } from '../../util/units.ts'
import { tallyOfHealth } from './health.ts'
import { oneLine, sections } from './notes.ts'
import { chartText } from './run/releases.ts'
import { stepTable } from './run.ts'
import { count, type Paint, printable, table } from './text.ts'

const RUNS_SHOWN = 5

export function statusText(status: Status, now: number, paint: Paint): string {
  const { version, pending, runs, lock, restorable, paused, remaining, upgradingTo, rollback, spared } =
    status
  const ago = (time: string): string => `${formatDuration(now - Date.parse(time))} ago`
  const facts = [
    [
      'Deployed',
      version
        ? `${version}${status.isUnsynced ? ', recorded with no sync by shipstep' : ''}`
        : 'not on record; the first `up` needs --from',
    ],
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
      ? [['Spared', `${listOf(spared.map(describeObject))}; \`shipstep plan\` says what is left to decide`]]
      : []),
    ...(paused.length > 0
      ? [['Paused', `auto-sync of ${paused.join(', ')}; the next \`up\` resumes it`]]
      : []),
  ]
  return sections(
    factLines(facts, paint),
    table(
      ['DEPLOY', 'HELMFILE', 'ENVIRONMENT', 'STATE', 'RELEASES'],
      status.deploys.map((it) => [
        it.runs.at(-1) ?? '',
        it.file ?? '-',
        it.environment ?? '-',
        it.state.replace('-', ' '),
        listOf(it.releases, 3) || '-',
      ]),
      paint,
    ),
    ...runs
      .slice(0, RUNS_SHOWN)
      .map((run) => [
        printable(
          `Run ${run.id}: ${run.command}${run.to && !['sync', 'apply'].includes(run.command) ? ` to ${run.to}` : ''}, by ${run.operator}, ${ago(run.startedAt)}, ${run.status}`,
        ),
        ...stepTable(run.steps, paint).map((line) => `  ${line}`),
        ...acceptedLines(run).map((line) => `  ${line}`),
      ]),
    table(
      ['EARLIER RUN', 'COMMAND', 'STATUS'],
      runs.slice(RUNS_SHOWN).map(({ id, command, status }) => [id, command, status]),
      paint,
    ),
    runs.length > 0 ? ['`shipstep status RUN` shows all that is on record of a run.'] : [],
    copyLines(status, paint),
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

function copyLines({ copies, copyGaps }: Status, paint: Paint): string[] {
  const rows = copies.map(({ namespace, name, of, run }) => [
    `${namespace}/${name}`,
    `${of.kind} ${of.name}`,
    run,
  ])
  return [
    ...table(['COPY', 'OF', 'RUN'], rows, paint),
    ...(rows.length > 0
      ? [
          'Each copy is a Secret with values that its run has deleted or overwritten. It stays until you delete it.',
        ]
      : []),
    ...(copyGaps.length > 0
      ? [oneLine(`The copies in ${listOf(copyGaps)} are not shown: this user may not list Secrets there.`)]
      : []),
  ]
}

/**
 * Formats one run's record: who ran it, from which commit, what it deployed, deleted and accepted, and how healthy
 * that was.
 */
export function recordText(run: RunRecord, paint: Paint): string {
  const { id, command, from, to, status, operator, user, commit, startedAt, finishedAt, health } = run
  const took = finishedAt ? `, for ${formatDuration(Date.parse(finishedAt) - Date.parse(startedAt))}` : ''
  const facts = [
    ['Run', id],
    ['Command', `${command}${from === to ? '' : `, from ${from ?? 'no version'} to ${to}`}`],
    ['Status', status],
    ['Started', `${startedAt.replace('T', ' ').replace(/\.\d+Z$/, ' UTC')}${took}`],
    ['User', `${user ?? 'not on record'} (${operator})`],
    [
      'Commit',
      commit ? `${commit.id}${commit.isModified ? ', with uncommitted changes' : ''}` : 'not on record',
    ],
    [
      'Health',
      health
        ? `${tallyOfHealth(health.counts)}, ${health.wasVerified ? 'by a verification' : 'in one look at its end'}`
        : 'not on record',
    ],
  ]
  const releases = (run.releases ?? []).map((it) => [
    it.release,
    it.hasFailed ? `${it.action}, failed` : it.action,
    chartText(it),
    String(it.changes),
  ])
  return sections(
    factLines(facts, paint),
    table(['RELEASE', 'ACTION', 'CHART', '>CHANGES'], releases, paint),
    stepTable(run.steps, paint),
    [
      ...(run.deleted ?? []).map((it) =>
        oneLine(`${it.isRecreated ? 'Recreated' : 'Deleted'} ${describeObject(it)}`),
      ),
      ...acceptedLines(run),
      ...(health?.objects ?? []).map((it) =>
        oneLine(`${describeObject(it)} was ${it.status.replaceAll('-', ' ')}: ${it.message}`),
      ),
      ...Object.entries(run.omitted ?? {}).map(([list, amount]) =>
        oneLine(`There was no room for ${amount} more entries of "${list}".`),
      ),
    ],
  )
}

function factLines(facts: string[][], paint: Paint): string[] {
  return facts.map(([label = '', value = '']) => `${paint('bold', label.padEnd(9))} ${printable(value)}`)
}

function acceptedLines({ accepted = [] }: RunRecord): string[] {
  return accepted.map(({ rule, name, by }) =>
    printable(`Accepted ${rule}${name ? ` of ${name}` : ''}, through ${by}`),
  )
}
