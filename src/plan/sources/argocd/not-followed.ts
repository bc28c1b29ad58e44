import { ShipstepError } from '../../../util/errors.ts'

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

/** Extracts the error from Helm's or Git's stderr, as one line. */
export function extractError(stderr: string): string {
  const lines = stderr.split('\n').filter(Boolean)
  const at = lines.findIndex((it) => /^(Error|fatal|error):/.test(it))
  // After a colon, the cause is in the next lines.
  const line =
    (lines[at]?.endsWith(':') ? lines.slice(at, at + 3).join(' ') : lines.at(at)) ?? 'it gave no reason'
  // A long line is withheld and not cut, since a secret that is cut in half could not be masked.
  return line.length > QUOTED_LENGTH
    ? 'its message is too long to quote'
    : withoutLogins(line.replace(/^\w+: /, ''))
}

export function withoutLogins(text: string): string {
  return text.replace(/(?<=:\/\/)[^\s/]*@/g, '')
}
