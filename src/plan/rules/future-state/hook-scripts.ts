import { isHelmHook } from '../../../objects/helm-metadata.ts'
import type { Manifest } from '../../../objects/object.ts'
import { containersOf } from '../../../objects/workload.ts'
import type { Unit } from '../../model/unit.ts'
import { settingsOf } from '../../sources/helm/release.ts'
import { hookMayWrite } from '../../sources/helm/settings.ts'

// Hooks and Jobs can do anything. Their commands give only a hint of what.

/** What a Job or a Pod runs, or the script that a hook's ConfigMap holds for one. */
export function scriptOf(object: Manifest): string {
  if (object.kind === 'ConfigMap' && isHelmHook(object)) return JSON.stringify(object.data ?? '')
  const containers = ['Job', 'Pod'].includes(object.kind) ? containersOf(object) : []
  const withoutReferences = (key: string, value: unknown): unknown =>
    key === 'valueFrom' ? undefined : value
  return containers
    .map(({ command, args, env }) => JSON.stringify([command, args, env], withoutReferences))
    .join()
}

/** Returns the command lines of the helmfile hooks that may write to the cluster. */
export function helmfileHookCommands(units: Unit[], event?: string): string[] {
  return units
    .flatMap((unit) => settingsOf(unit).helmfileHooks)
    .filter((hook) => hookMayWrite(hook) && (!event || hook.event === event))
    .map(({ command, args }) => JSON.stringify([command, args]))
}

export function chartHookScripts(units: Unit[], event = ''): string[] {
  const hooks = units.flatMap((unit) => unit.hooks).filter((hook) => hook.event.startsWith(event))
  return hooks.map(({ manifest }) => scriptOf(manifest)).filter(Boolean)
}

/** Whether a script has this word. Scripts are JSON text, so an escape such as `\n` separates words too. */
export function hasWord(script: string, word: string): boolean {
  return script.split(/\\.|[^\w.-]/).includes(word)
}
