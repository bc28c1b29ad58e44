import { ShipstepError } from '../../errors.ts'

/** Why shipstep cannot render an Application as Argo CD would. It gives a warning, and fails nothing. */
export class NotFollowed extends ShipstepError {
  constructor(
    reason: string,
    fix = "Read Argo CD's own diff before it syncs, and protect what must stay with Prune=false.",
  ) {
    super(reason, fix)
  }
}

const QUOTED_LENGTH = 300

/** What a program has said of its failure, in one line. */
export function complaintIn(stderr: string): string {
  const lines = stderr.split('\n').filter(Boolean)
  const line = lines.find((it) => /^(Error|fatal|error):/.test(it)) ?? lines.at(-1) ?? 'it gave no reason'
  // Part of a long line might be part of a secret, which could then not be masked.
  return line.length > QUOTED_LENGTH
    ? 'its message is too long to quote'
    : withoutLogins(line.replace(/^\w+: /, ''))
}

export function withoutLogins(text: string): string {
  return text.replace(/(?<=:\/\/)[^\s/]*@/g, '')
}
