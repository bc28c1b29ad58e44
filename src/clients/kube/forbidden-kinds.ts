import { hasStatus } from './api-error.ts'
import { qualifiedName, type Resource } from './resource.ts'

/** The kinds that this user may not read, so that a report can say what it may have missed. */
export class ForbiddenKinds extends Set<string> {
  /** Undefined if the read is forbidden. */
  noting<T>(resource: Resource, reading: Promise<T>): Promise<T | undefined> {
    return reading.catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error
      this.add(qualifiedName(resource))
      return undefined
    })
  }
}
