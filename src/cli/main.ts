#!/usr/bin/env node
import { parseCommandLine } from './program.ts'

// A reader that goes away, as `head` does, must not cut an upgrade short. Terminal reports other failures.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {})

const parsed = parseCommandLine(process.argv)
if (parsed instanceof Error || 'command' in parsed) await (await import('./supervise.ts')).supervise(parsed)
else process.exitCode = parsed.exitCode
