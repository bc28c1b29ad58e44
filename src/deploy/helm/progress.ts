import { namespacedName } from '../../objects/object.ts'
import type { Plan } from '../../plan/plan.ts'
import type { Release } from '../../plan/sources/helm/release.ts'
import { type Log, withTimestamp } from '../../util/log.ts'
import { formatDuration } from '../../util/units.ts'

const WORDS: Record<Release['action'], [doing: string, done: string]> = {
  install: ['installing', 'installed'],
  upgrade: ['upgrading', 'upgraded'],
  uninstall: ['uninstalling', 'uninstalled'],
  rollback: ['rolling back', 'rolled back'],
}

/** Reports the progress of one Helm call. */
export interface CallProgress {
  waiting(what: string): void
  ended(hasSucceeded: boolean, why?: string): void
}

/** Logs a line when each release starts and one when it ends, with a count and the time. */
export class ReleaseProgress {
  readonly #log: Log
  readonly #total: number
  readonly #begun = new Set<Release>()

  constructor(log: Log, { units }: Plan) {
    this.#log = log
    this.#total = units.length
  }

  begin(release: Release, verb: string): CallProgress {
    const [log, start] = [this.#log, performance.now()]
    const number = [...this.#begun.add(release)].indexOf(release) + 1
    const line = (text: string): string =>
      withTimestamp(`[${number}/${this.#total}] ${namespacedName(release)}: ${text}`)
    // A reinstall calls Helm twice, first to uninstall.
    const action = verb === 'upgrade' || verb === 'rollback' ? release.action : 'uninstall'
    const [doing, done] = WORDS[action]
    const versions = new Set([release.previousChart, release.chart].flatMap((chart) => chart?.version ?? []))
    log.info(line(versions.size > 0 ? `${doing}, chart ${[...versions].join(' -> ')}` : doing))
    return {
      waiting: (what) => log.progress(line(what)),
      ended(hasSucceeded, why) {
        const took = formatDuration(performance.now() - start)
        log.info(line(hasSucceeded ? `${done} in ${took}` : `failed after ${took}${why ? `, ${why}` : ''}`))
      },
    }
  }
}
