import { isDeepStrictEqual } from 'node:util'
import { hasAutoPrune, syncOptionsOf } from '../../../clients/argocd/application.ts'
import { syncOptionValue } from '../../../clients/argocd/apply-mode.ts'
import { type RemovalOption, removalOptionOf } from '../../../clients/argocd/cascade.ts'
import { projectRefusal } from '../../../clients/argocd/project.ts'
import { inheritsRemovalOptions } from '../../../clients/argocd/settings.ts'
import { compare, mergeKeyHints } from '../../../objects/compare.ts'
import { isWithin } from '../../../objects/fields/field-path.ts'
import type { Manifest } from '../../../objects/object.ts'
import { type Change, changeBetween, EXACT, isDeleted, isOnlyHook, withDoubt } from '../../model/change.ts'
import { applyIgnoreRules, type IgnoreResult } from './ignored-fields.ts'
import type { FollowedApplication } from './unit.ts'

// Adjusts an Application's predicted changes for Argo CD's own rules, which the API server does not know.

/**
 * Puts the live values of ignored fields into the manifests, before the dry runs. Without `RespectIgnoreDifferences`,
 * a sync overwrites them like any other.
 */
export function respectIgnoredFields(unit: FollowedApplication, paired: Change[]): void {
  if (!respectsIgnoredFields(unit)) return
  for (const change of paired)
    if (change.desired)
      change.desired.manifest = applyIgnoreRulesTo(unit, change)?.manifest ?? change.desired.manifest
}

/**
 * Adjusts the results of the dry runs for ignored fields, sync options and the project. An Application that stays in
 * sync runs no hook.
 */
export function applyArgoCdRules(
  unit: FollowedApplication,
  tried: Change[],
  project: Manifest | undefined,
): Change[] {
  const differing = tried.filter(
    (it) => (it.action !== 'none' || it.removal?.cause === 'dropped') && !differsOnlyInIgnored(unit, it),
  )
  const isOutOfSync = differing.length > 0
  const appliesAll = syncOptionsOf(unit.applier.application).includes('ApplyOutOfSyncOnly=true')
    ? false
    : isOutOfSync || unit.onlyIf !== undefined
  const changes = tried.map((it) =>
    !appliesAll && differsOnlyInIgnored(unit, it)
      ? { ...it, ...changeBetween(it.before, it.before), refusal: undefined, prediction: EXACT }
      : it,
  )
  if (!isOutOfSync) unit.hooks = []
  const awaitsConfirmation = changes.some((it) => removalOf(unit, it) === 'confirm')
  if (unit.action === 'uninstall' && awaitsConfirmation) unit.onlyIf ??= 'somebody confirms the deletion'

  return changes
    .filter((change) => isOutOfSync || !isOnlyHook(change))
    .map((change) => {
      const message = project && isOutOfSync && change.desired && projectRefusal(project, change.id)
      return {
        ...change,
        ...(message && { refusal: { reason: 'project' as const, message } }),
        onlyIf: conditionOf(unit, change) ?? unit.onlyIf,
        prediction: withDoubt(change.prediction, syncUncertainty(unit, change)),
      }
    })
}

function conditionOf(unit: FollowedApplication, change: Change): string | undefined {
  if (change.removal?.cause === 'dropped' && isDeleted(change)) {
    const { application } = unit.applier
    if (!hasAutoPrune(application) && !application.operation?.sync?.prune)
      return 'somebody syncs its Application with pruning'
    if (removalOf(unit, change) === 'confirm') return 'somebody confirms the pruning'
  }
  const isUnclear = change.action === 'update' && applyIgnoreRulesTo(unit, change)?.isWhole === false
  return isUnclear && respectsIgnoredFields(unit)
    ? 'the jq expressions in ignoreDifferences do not cover it'
    : undefined
}

function syncUncertainty(unit: FollowedApplication, change: Change): string | undefined {
  const { application, settings } = unit.applier
  const { action, desired, removal } = change
  const isKeptByDefault =
    removal?.isKept && syncOptionValue(syncOptionsOf(application), optionFor(unit)) === 'false'
  if (isKeptByDefault && inheritsRemovalOptions(settings) === undefined)
    return `only Argo CD 3.4 and later heed ${optionFor(unit)}=false on an Application, and its version is not known`
  const ignoring =
    action === 'update' && !respectsIgnoredFields(unit) ? applyIgnoreRulesTo(unit, change) : undefined
  return ignoring && !(ignoring.isWhole && isDeepStrictEqual(ignoring.manifest, desired?.manifest))
    ? 'ignoreDifferences covers some of its fields, so Argo CD may see no reason to sync it'
    : undefined
}

/** Whether only ignored fields differ, so that Argo CD takes the object as in sync. */
function differsOnlyInIgnored(unit: FollowedApplication, change: Change): boolean {
  const { action, desired, before, fields } = change
  const ignoring = action === 'update' ? applyIgnoreRulesTo(unit, change) : undefined
  if (!ignoring || !desired || !before) return false
  const ignored = compare(desired.manifest, ignoring.manifest, { hints: mergeKeyHints(before) })
  return fields.length > 0 && fields.every(({ path }) => ignored.some((it) => isWithin(path, it.path)))
}

function removalOf(unit: FollowedApplication, change: Change): string | undefined {
  const { application, settings } = unit.applier
  const live = isDeleted(change) ? change.before?.metadata : undefined
  return live && removalOptionOf(optionFor(unit), application, settings, live)
}

function optionFor({ action }: FollowedApplication): RemovalOption {
  return action === 'uninstall' ? 'Delete' : 'Prune'
}

function respectsIgnoredFields({ applier }: FollowedApplication): boolean {
  return syncOptionsOf(applier.application).includes('RespectIgnoreDifferences=true')
}

function applyIgnoreRulesTo(
  { applier }: FollowedApplication,
  { desired, before }: Change,
): IgnoreResult | undefined {
  const rules = [...(applier.application.spec.ignoreDifferences ?? []), ...applier.settings.ignoreRules]
  return desired && before && applyIgnoreRules(rules, desired.manifest, before)
}
