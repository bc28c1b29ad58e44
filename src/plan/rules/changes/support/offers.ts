import { SYNC_OPTIONS_ANNOTATION } from '../../../../clients/argocd/apply-mode.ts'
import { RESOURCE_POLICY } from '../../../../objects/helm-metadata.ts'
import { isBuiltIn } from '../../../../objects/kinds.ts'
import { claimPrefixesOf, isDataKind } from '../../../../objects/storage.ts'
import { textAt } from '../../../../objects/value-at.ts'
import { listOf } from '../../../../util/text.ts'
import type { Change } from '../../../model/change.ts'
import type { RemedyOffer } from '../../../model/finding.ts'
import { canBeProtected, protectionOf } from '../../../sources/argocd/protection.ts'
import { applicationOf } from '../../../sources/argocd/unit.ts'
import type { RuleContext } from '../../rule.ts'
import { kubectlCommand } from '../../wording.ts'
import { certainLoss } from './loss.ts'

/** Offers the remedy `recreate`, unless the object holds data, or Argo CD would have to create it. */
export function recreateOffer(change: Change, why: string): RemedyOffer | undefined {
  return isDataKind(change.id) || applicationOf(change)
    ? undefined
    : { do: 'recreate', why, caution: cautionFor(change) }
}

function cautionFor(change: Change): string | undefined {
  const { id, before, desired, mayBindCurrentUser } = change
  if (mayBindCurrentUser)
    return 'This user may have its own rights from it, and then could not create it again.'
  const loss = desired ? undefined : certainLoss(change, false)
  if (loss) return `That deletes ${loss}.`
  const left = claimPrefixesOf(before).filter((it) => !claimPrefixesOf(desired?.manifest).includes(it))
  if (left.length > 0)
    return `Its Pods will no longer mount the volume claims ${listOf(left.map((it) => `${it}*`))}, and so start without their data.`
  if (!isBuiltIn(id.group)) return 'Its operator may tear down what it stands for.'
  if (id.kind === 'Service' && textAt(before, ['spec', 'type']) === 'LoadBalancer')
    return 'The load balancer may get another address.'
  const finalizers = before?.metadata.finalizers ?? []
  return finalizers.length > 0 ? `Deleting it runs the finalizers ${listOf(finalizers)}.` : undefined
}

/** How to keep an object that Helm or Argo CD is about to delete. */
export interface KeepAdvice {
  /** The way to keep it, worded to follow "use" or "with". It is empty if there is none. */
  means: string
  /** A line break and a command to paste, or nothing. */
  command: string
  hasRemedy: boolean
}

export function keepAdvice(change: Change, context: RuleContext): KeepAdvice {
  const annotate = (annotations: Record<string, string>): string =>
    `\n${kubectlCommand(context, 'annotate', change.id, '--overwrite', ...Object.entries(annotations).map((it) => it.join('=')))}`
  if (['hook', 'replaced'].includes(change.removal?.cause ?? ''))
    return { means: '', command: '', hasRemedy: false }
  const protection = protectionOf(change)
  if (!protection) {
    // Helm's uninstall ignores the live annotation, so there is no command for that case.
    const command = ['uninstalled', 'reinstalled'].includes(change.removal?.cause ?? '')
      ? ''
      : annotate({ [RESOURCE_POLICY]: 'keep' })
    return { means: `the remedy \`keep\`${command && ' or the command below'}`, command, hasRemedy: true }
  }
  const { option, annotations } = protection
  const hasRemedy = canBeProtected(change)
  const where = annotations
    ? `, which ${hasRemedy ? 'the remedy `keep` or ' : ''}the command below sets`
    : ` in the annotation ${SYNC_OPTIONS_ANNOTATION} of its manifest, and have that synced first`
  return {
    means: `the sync option ${option}${where}`,
    command: annotations ? annotate(annotations) : '',
    hasRemedy,
  }
}
