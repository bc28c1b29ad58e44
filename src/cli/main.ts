#!/usr/bin/env node
import { parseCommandLine } from './program.ts'

// Ignore write errors here, since a reader that goes away, as `head` does, must not cut an upgrade short. Terminal
// reports the others.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {})

const parsed = parseCommandLine(process.argv)
if (parsed instanceof Error || 'command' in parsed) await (await import('./supervise.ts')).supervise(parsed)
else process.exitCode = parsed.exitCode
