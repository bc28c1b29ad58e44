import type { Discovery } from '../clients/kube/discovery.ts'
import { releaseId } from '../objects/helm-metadata.ts'
import { idOf, keyOf, type ObjectId } from '../objects/object.ts'
import { type Finding, isBlocker, type RemedyName } from './model/finding.ts'
import { type Declarations, type DeclaredRemedy, isAimedAt } from './remedies/remedy.ts'
import type { Waiver } from './rules/waivers.ts'
import { PROJECT_FILE, remedyEntry, remedySource } from './rules/wording.ts'
import type { Release } from './sources/helm/release.ts'

// shipstep.yaml outlives the change that it was written for. So its remedies act only in a release that has changed.

/** A declared remedy that the run does not use. */
export interface UnusedRemedy extends Pick<DeclaredRemedy, 'kind' | 'namespace' | 'name'> {
  do: RemedyName | 'accept'
  /** The remedy names an object of a release that has not changed. */
  isIdle?: boolean
}

/** The objects that only unchanged releases have, and those releases themselves. */
export function unchangedObjects(releases: Release[]): ObjectId[] {
  const idsOf = (release: Release): ObjectId[] => [
    releaseId(release),
    ...release.objects.map(({ id }) => id),
    ...release.previous.map(idOf),
  ]
  const changed = new Set(releases.flatMap((it) => (it.isUnchanged ? [] : idsOf(it).map(keyOf))))
  return releases.flatMap((it) => (it.isUnchanged ? idsOf(it) : [])).filter((id) => !changed.has(keyOf(id)))
}

export function partitionRemedies(
  { declared, waivers }: Declarations,
  unchanged: ObjectId[],
  discovery: Discovery,
): Declarations & { idle: UnusedRemedy[] } {
  const isIdle = (it: DeclaredRemedy | Waiver): boolean =>
    unchanged.some((id) => id.name === it.name && isAimedAt(it, id, discovery))
  return {
    declared: declared.filter((it) => !isIdle(it)),
    waivers: waivers.filter((it) => !isIdle(it)),
    idle: [...declared.filter(isIdle), ...waivers.filter(isIdle).map(asRemedy)].map((it) => ({
      ...it,
      isIdle: true,
    })),
  }
}

export function unusedAcceptances(
  waivers: Waiver[],
  findings: Finding[],
  discovery: Discovery,
): UnusedRemedy[] {
  const isUsed = (waiver: Waiver): boolean =>
    findings.some(({ rule, object }) => rule === waiver.rule && isAimedAt(waiver, object, discovery))
  return waivers.filter((it) => !isUsed(it)).map(asRemedy)
}

function asRemedy({ kind = '', namespace, name = '' }: Waiver): UnusedRemedy {
  return { do: 'accept', kind, namespace, name }
}

/** Adds the shipstep.yaml lines that would cover a finding to its fix, between the advice and any command. */
export function withLinesToPaste(finding: Finding, unchanged: ObjectId[]): Finding {
  const { rule, object, severity, offers: [offer] = [], isAcceptable, cover, fix } = finding
  if (!object || cover) return finding
  const isError = severity === 'error'
  const action = offer && (isError || !offer.caution) ? offer.do : undefined
  const entries = [
    ...(action ? [remedyEntry(action, object)] : []),
    // No `accept` is offered beside `overwrite`, which is itself the consent.
    ...(isBlocker(finding) && isAcceptable && action !== 'overwrite'
      ? [remedyEntry('accept', object, rule)]
      : []),
  ]
  if (entries.length === 0) return finding
  const lines = unchanged.some((id) => id.name === object.name && keyOf(id) === keyOf(object))
    ? [
        `# Its release has not changed, so \`shipstep apply\` leaves it alone, and ${PROJECT_FILE} has no say in it.`,
        ...(action ? ['# For the remedies of a module:', remedySource(action, object)] : []),
      ]
    : [`# For the remedies in ${PROJECT_FILE}${entries.length > 1 ? ', one of these' : ''}:`, ...entries]
  return {
    ...finding,
    fix: fix
      .split('\n')
      .toSpliced(1, 0, ...lines)
      .join('\n'),
  }
}
