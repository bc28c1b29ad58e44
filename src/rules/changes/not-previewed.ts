import type { ChangeRule } from '../rule.ts'
import { eachChange, eachRelease } from '../rule.ts'

export const notPreviewed: ChangeRule = {
  id: 'not-previewed',
  check: (changeSet, context) => [...objects(changeSet, context), ...releases(changeSet, context)],
}

const objects = eachChange(({ isUnjudged, uncertainty }) =>
  isUnjudged
    ? {
        severity: 'warning',
        message: `The API server cannot judge it yet: ${uncertainty}`,
        fix: 'No action is needed if that is expected.',
      }
    : undefined,
)

const releases = eachRelease(({ unrendered }) =>
  unrendered
    ? {
        severity: 'warning',
        message: `Its changes are unknown, and no rule has looked at them: ${unrendered}`,
        fix: 'Plan again once it can be rendered.',
      }
    : undefined,
)
