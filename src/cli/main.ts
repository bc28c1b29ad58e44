#!/usr/bin/env node
import { parseCommandLine } from './program.ts'

const parsed = parseCommandLine(process.argv)
if (parsed instanceof Error || 'command' in parsed) await (await import('./supervise.ts')).supervise(parsed)
else process.exitCode = parsed.exitCode
