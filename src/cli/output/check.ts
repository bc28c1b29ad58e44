import type { CheckResult } from '../../commands/check/result.ts'
import { githubReport } from './check/github.ts'
import { junitReport } from './check/junit.ts'
import { markdownReport } from './check/markdown.ts'
import { textReport } from './check/text.ts'
import { json, type Paint } from './text.ts'

export type CheckFormat = 'text' | 'json' | 'github' | 'junit' | 'markdown'

export function formatCheck(result: CheckResult, format: CheckFormat, paint: Paint): string {
  switch (format) {
    case 'text':
      return textReport(result, paint)
    case 'json':
      return json({ complete: result.problems.length === 0, ...result })
    case 'github':
      return githubReport(result)
    case 'markdown':
      return markdownReport(result)
    case 'junit':
      return junitReport(result)
  }
}
