import { ApiError, ConnectionError } from './api-error.ts'

// The attempts and their time budget together outlast the restart of an API server.
const MAX_ATTEMPTS = 12
const BUDGET_MS = 120_000
const FIRST_DELAY_MS = 100
const LONGEST_DELAY_MS = 4000

export interface Attempts {
  count: number
  elapsedMs: number
  /** How many of the attempts got a 401. */
  unauthorized: number
  serverHasReplied: boolean
}

/** How long to wait before the next attempt, or undefined if there should be none. */
export function retryDelay(error: unknown, attempts: Attempts, random: number): number | undefined {
  if (attempts.count >= MAX_ATTEMPTS || !isTransient(error, attempts)) return undefined
  const askedFor = error instanceof ApiError ? error.retryAfterMs : undefined
  const delay = Math.max(askedFor ?? 0, backOff(attempts.count, random))
  return attempts.elapsedMs + delay > BUDGET_MS ? undefined : delay
}

function backOff(attempt: number, random: number): number {
  return Math.min(FIRST_DELAY_MS * 2 ** (attempt - 1), LONGEST_DELAY_MS) * (0.75 + random / 2)
}

function isTransient(error: unknown, { count, unauthorized, serverHasReplied }: Attempts): boolean {
  if (error instanceof ConnectionError) {
    // A cluster that has never answered is more likely the wrong address than a passing fault.
    return (
      serverHasReplied || (count < 4 && /^(ECONNRESET|EPIPE|ETIMEDOUT|EAI_AGAIN)$/.test(error.code ?? ''))
    )
  }
  if (!(error instanceof ApiError)) return false
  // The transport has dropped the rejected credential, so the next attempt has a new one.
  if (error.status === 401) return unauthorized < 2
  // A webhook that is down fails every object, and waiting for each would take hours.
  if (error.isWebhookDown) return count < 3
  return error.status === 429 || (error.status >= 500 && !error.isSchemaMismatch)
}

/** Whether a request may have failed because the API server, or whatever stands before it, is away. */
export function mayBeOutage(error: unknown): boolean {
  return error instanceof ConnectionError || (error instanceof ApiError && error.status >= 500)
}
