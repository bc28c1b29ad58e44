import { SYNC_OPTIONS_ANNOTATION } from '../../../clients/argocd/apply-mode.ts'
import { RESOURCE_POLICY } from '../../../objects/helm-metadata.ts'
import type { Change } from '../../diff/change.ts'
import { canBeProtected, protectionOf } from '../../sources/argocd/protection.ts'
import type { RuleContext } from '../rule.ts'
import { kubectlOn } from '../wording.ts'

/** How to keep an object that Helm or Argo CD is about to delete. */
export interface Keeping {
  /** Worded to follow "use" or "with". Empty if nothing keeps it. */
  means: string
  /** A line break and a command to paste, or nothing. */
  command: string
  hasRemedy: boolean
}

export function keepingOf(change: Change, context: RuleContext): Keeping {
  const annotate = (annotations: Record<string, string>): string =>
    `\n${kubectlOn(context, 'annotate', change.id, '--overwrite', ...Object.entries(annotations).map((it) => it.join('=')))}`
  if (['hook', 'replaced'].includes(change.drop?.cause ?? ''))
    return { means: '', command: '', hasRemedy: false }
  const protection = protectionOf(change)
  if (!protection) {
    // Helm's uninstall ignores the live annotation.
    const command = ['uninstalled', 'reinstalled'].includes(change.drop?.cause ?? '')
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
