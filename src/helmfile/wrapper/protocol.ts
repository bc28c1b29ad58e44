// What the wrapper and shipstep say to each other, as one line of JSON a message.

export type FromWrapper =
  { type: 'call'; token: string; args: string[]; cwd: string } | { type: 'ended'; exitCode: number }

export type ToWrapper =
  { type: 'run'; args: string[] } | { type: 'exit'; exitCode: number; stdout: string; stderr: string }
