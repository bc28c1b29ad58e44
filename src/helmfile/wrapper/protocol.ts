// What the wrapper and shipstep say to each other, as one line of JSON a message.

export type FromWrapper =
  | { type: 'call'; token: string; args: string[]; cwd: string }
  | { type: 'ended'; exitCode: number; missedDeadline: boolean }

export type ToWrapper =
  | { type: 'run'; args: string[] }
  /** The time, by this machine's clock, until which the lock is certainly held. */
  | { type: 'deadline'; at: number }
  | { type: 'exit'; exitCode: number; stdout: string; stderr: string }
