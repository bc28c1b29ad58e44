import { isRecord } from '../../objects/object.ts'
import { errorCode, errorMessage, ShipstepError } from '../../util/errors.ts'

export interface Cause {
  reason?: string
  field?: string
  message?: string
}

interface Status {
  message?: string
  metadata?: { continue?: string }
  details?: { causes?: Cause[] }
}

const HINTS: Record<number, string> = {
  401: 'Log in again, and check with `kubectl version`.',
  403: 'Ask for that permission, or use another --context.',
  429: 'The API server is overloaded: try again, with a lower --concurrency.',
}
const MESSAGE_LIMIT = 600
const REASON =
  /["}\])]: ((?:field |may not |must |cannot |`selector` |[\w ,-]*(?:immutable|forbidden))[\w ,.`'()-]*)\]?$/
// Matches a quoted last-applied annotation at any depth of escaping, since an admission policy may put it in any
// message.
const QUOTED_MANIFEST = /\{\\*"apiVersion\\*":.*/s

/** The API server's refusal, without the values that it quotes. */
export class ApiError extends ShipstepError {
  readonly status: number
  readonly causes: Cause[]
  readonly retryAfterMs: number | undefined
  /** For a 410, the token with which the expired list can be continued. */
  readonly continueToken: string | undefined

  constructor(
    request: { path: string },
    response: { statusCode?: number; statusMessage?: string; headers: { 'retry-after'?: string } },
    body: string,
  ) {
    const code = response.statusCode ?? 0
    const status = parseStatus(body)
    const redact = (message = ''): string => withoutValues(message, isAboutSecret(request))
    const hint = hintFor(code, status.message ?? '')
    super(`${redact(status.message) || `${request.path}: ${response.statusMessage}`} (HTTP ${code})`, hint)
    this.status = code
    this.causes = status.details?.causes?.map((cause) => ({ ...cause, message: redact(cause.message) })) ?? []
    this.retryAfterMs = parseRetryAfter(response.headers['retry-after'])
    this.continueToken = status.metadata?.continue
  }

  /** A manifest that does not fit its schema is the client's fault, though the server answers 500. */
  get isSchemaMismatch(): boolean {
    return this.message.includes('failed to create typed patch object')
  }

  get isWebhookDown(): boolean {
    return this.message.includes('failed calling webhook')
  }
}

export class ConnectionError extends ShipstepError {
  readonly code: string | undefined

  constructor(
    { name, cluster }: { name: string; cluster: { server: string } },
    cause: unknown,
    timedOutAfterMs: number | undefined,
  ) {
    // A JSON.parse error is not shown, since it quotes the reply.
    const reason =
      cause instanceof SyntaxError ? 'its reply is not JSON' : errorMessage(cause) || errorCode(cause)
    super(
      `Cannot reach ${cluster.server} (context "${name}"): ${timedOutAfterMs ? `no reply in ${timedOutAfterMs / 1000} s` : reason}`,
      'Check the network and the context with `kubectl version`, and try again.',
    )
    this.code = timedOutAfterMs ? 'ETIMEDOUT' : errorCode(cause)
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status)
}

export function orApiError<T>(reply: Promise<T>): Promise<T | ApiError> {
  return reply.catch((error: unknown) => {
    if (error instanceof ApiError) return error
    throw error
  })
}

export function unlessAbsent<T>(reply: Promise<T>): Promise<T | undefined> {
  return unlessStatus(404, reply)
}

export function unlessForbidden<T>(reply: Promise<T>): Promise<T | undefined> {
  return unlessStatus(403, reply)
}

/** Names the object in an error of the API server or of the connection, which seldom does so itself. */
export function withErrorSubject<T>(subject: string, work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => {
    if (error instanceof ApiError || error instanceof ConnectionError)
      error.message = `${subject}: ${error.message}`
    throw error
  })
}

function unlessStatus<T>(status: number, reply: Promise<T>): Promise<T | undefined> {
  return reply.catch((error: unknown) => {
    if (hasStatus(error, status)) return undefined
    throw error
  })
}

function hintFor(code: number, message: string): string | undefined {
  // The server also answers 403 for a full quota and a terminating namespace, where no permission is missing.
  if (/(exceeded|failed) quota/.test(message))
    return 'Raise that ResourceQuota, or free some of it. `kubectl describe quota` shows its use.'
  if (message.includes('because it is being terminated'))
    return 'Wait until that namespace is gone, and run this again.'
  return HINTS[code] ?? (code >= 500 ? "Check the API server's health, and try again." : undefined)
}

function parseStatus(body: string): Status {
  try {
    const status: unknown = JSON.parse(body)
    return isRecord(status) ? status : {}
  } catch {
    // The server's 429 is plain text, and a proxy's error page can be anything.
    return {}
  }
}

function parseRetryAfter(header: string | undefined): number | undefined {
  const milliseconds = Number(header) * 1000 || Date.parse(header ?? '') - Date.now()
  return milliseconds > 0 ? milliseconds : undefined
}

export function isAboutSecret({ path }: { path: string }): boolean {
  return /\/secrets(\/|$)/.test(path)
}

/**
 * Removes the values from a validation error, which quotes what it rejects, up to the whole object with its
 * last-applied annotation.
 */
export function withoutValues(message: string, isSecret: boolean): string {
  const quotedValue = isSecret
    ? /(Invalid value|Unsupported value|Duplicate value|, got|denied (?:the )?request):? .*/s
    : /(Invalid value|, got):? (?:"?\{|"?map\[|&).*/s
  const hidden = message
    .replace(quotedValue, (quotation, lead: string) => {
      // Keep the server's reason, which follows the closing quote or bracket of the value.
      const verdict = REASON.exec(quotation)?.[1]
      return `${lead}: (withheld)${verdict ? `: ${verdict}` : ''}`
    })
    .replace(QUOTED_MANIFEST, '(withheld)')
  return hidden.length > MESSAGE_LIMIT ? `${hidden.slice(0, MESSAGE_LIMIT)}...` : hidden
}
