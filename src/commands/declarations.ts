import type { Upgrade } from '../plan/modules/define.ts'
import type { DeclaredRemedy } from '../plan/remedies/remedy.ts'
import type { Waiver } from '../plan/rules/waivers.ts'
import type { KeyedStep } from './pending-work.ts'

/** What these modules declare about findings: their remedies, what they accept, and what their steps clear. */
export function remediesIn(upgrades: Upgrade[]): DeclaredRemedy[] {
  return upgrades.flatMap(({ version, remedies = [] }) =>
    remedies.flatMap((remedy) => (remedy.do === 'accept' ? [] : [{ ...remedy, version }])),
  )
}

export function acceptancesIn(upgrades: Upgrade[]): Waiver[] {
  return upgrades.flatMap(({ version, remedies = [] }) =>
    remedies.flatMap((it): Waiver[] =>
      it.do === 'accept' ? [{ ...it, remedy: 'accept', by: `module ${version}` }] : [],
    ),
  )
}

export function clearedBy(steps: KeyedStep[]): Waiver[] {
  return steps.flatMap(({ key, step }) =>
    (step.clears ?? []).map((pattern): Waiver => ({ ...pattern, remedy: 'step', by: key })),
  )
}
