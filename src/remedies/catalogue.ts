import type { Forecast } from '../changes/change.ts'
import { withDeletions } from '../changes/deletions.ts'
import type { ObjectId } from '../objects/object.ts'
import { keyOf } from '../objects/object.ts'
import { applyRules, CHANGE_RULES } from '../rules/catalogue.ts'
import { names } from '../rules/cover.ts'
import type { Finding, RemedyName } from '../rules/finding.ts'
import { distinct } from '../rules/finding.ts'
import type { RuleContext } from '../rules/rule.ts'
import { adopt } from './adopt.ts'
import { keep } from './keep.ts'
import { migrateStorage } from './migrate-storage.ts'
import { overwrite } from './overwrite.ts'
import { recreate } from './recreate.ts'
import type { DeclaredRemedy, RemedyAction, RemedySubject } from './remedy.ts'
import { repairRecord } from './repair-record.ts'

const REMEDIES: Record<RemedyName, RemedyAction> = {
  'repair-record': repairRecord,
  keep,
  adopt,
  overwrite,
  'migrate-storage': migrateStorage,
  recreate,
}

/** A remedy whose finding is present in this cluster. */
export interface DueRemedy {
  /** `version/remedy/do/kind/namespace/name`, its name in the ledger. */
  key: string
  do: RemedyName
  remedy: RemedyAction
  subject: RemedySubject
}

export interface Judgement {
  /** With the remedies applied, and each change's final action. */
  forecast: Forecast
  findings: Finding[]
  remedies: DueRemedy[]
}

/** Picks the remedy for a finding, and gives the version under which it is recorded. */
export type RemedyChooser = (
  finding: Finding,
  forecast: Forecast,
) => { do: RemedyName; version: string } | undefined

export function chooseDeclared(declared: DeclaredRemedy[]): RemedyChooser {
  return ({ object, offers = [] }, { target }) =>
    offers
      .flatMap((offer) => declared.filter((it) => it.do === offer.do))
      // Without its namespace, a remedy must not hit every namesake.
      .find((it) => (it.namespace ?? '') === object?.namespace && names(it, object, target.discovery))
}

export function dueRemedy(name: RemedyName, version: string, id: ObjectId, forecast: Forecast): DueRemedy {
  const key = [version, 'remedy', name, id.kind.toLowerCase(), id.namespace, id.name]
    .filter(Boolean)
    .join('/')
  const change = forecast.changes.findLast((it) => keyOf(it.id) === keyOf(id))
  return { key, do: name, remedy: REMEDIES[name], subject: { id, change, forecast } }
}

/** Applies the rules, then the remedies for what they find, and the rules again, until no further remedy is due. */
export function judge(initial: Forecast, choose: RemedyChooser, context: RuleContext): Judgement {
  const due = new Map<string, DueRemedy>()
  const covered: Finding[] = []
  for (let forecast = initial; ; ) {
    const findings = applyRules(CHANGE_RULES, forecast, context)
    const known = due.size
    for (const finding of findings) {
      const { object: id } = finding
      const chosen = choose(finding, initial)
      if (!id || !chosen) continue
      const remedy = dueRemedy(chosen.do, chosen.version, id, initial)
      covered.push({ ...finding, cover: { remedy: chosen.do, by: remedy.key } })
      if (due.has(remedy.key)) continue
      due.set(remedy.key, remedy)
      forecast = remedy.remedy.foresee(forecast, id)
    }
    if (due.size > known) continue
    const order = Object.keys(REMEDIES)
    return {
      forecast: { ...forecast, changes: withDeletions(forecast.changes) },
      // A finding that its remedy has not removed stands.
      findings: distinct([...covered, ...findings]),
      remedies: [...due.values()].sort((one, other) => order.indexOf(one.do) - order.indexOf(other.do)),
    }
  }
}
