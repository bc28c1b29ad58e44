import type { LiveObject } from '../../../objects/object.ts'
import type { Credential } from '../../kube/credentials.ts'
import type { PinnedContext } from '../../kube/kubeconfig.ts'
import type { Route } from '../../kube/route.ts'

// What the wrapper and shipstep say to each other, as one line of JSON a message.

/** A request of Helm's that could delete data. */
export interface RiskyRequest {
  method: string
  path: string
  query: Record<string, string>
  contentType: string | undefined
  /** The parsed body, or undefined if it is not JSON. */
  body: unknown
  /** The object as Helm has just read it. If it is given, the server will refuse the request should that have changed. */
  live?: LiveObject
}

/** What Helm is told in the place of the API server's answer. */
export interface Denial {
  status: number
  message: string
  /** Helm will wait for the object to disappear, so the relay must hide it from later reads. */
  hides?: boolean
}

export type WrapperQuestion =
  | { about: 'credential'; wasRejected: boolean }
  | { about: 'request'; request: RiskyRequest }
  /** A request that was sent `ms` ago has failed. */
  | { about: 'outage'; ms: number }

export interface WrapperAnswers {
  credential: Credential | Denial
  /** The refusal, or null if the request may pass. */
  request: Denial | null
  /** The API server was away and is back, so the request is worth repeating. */
  outage: boolean
}

export interface Upstream extends Route, Pick<PinnedContext, 'name' | 'namespace'> {
  /** The field manager under which Helm's new revisions are stored. */
  recordManager: string
  /** The server's `/version`. */
  version: object
}

export interface HelmOutcome {
  exitCode: number
  /** The paths of the objects that Helm has created or changed. */
  written: string[]
  /** When Helm last changed the cluster, by this machine's clock. */
  lastWriteAt: number
}

export type FromWrapper =
  | { type: 'call'; token: string; args: string[]; cwd: string }
  | { type: 'ask'; id: number; question: WrapperQuestion }
  | ({ type: 'ended' } & HelmOutcome)

export type ToWrapper =
  | { type: 'run'; args: string[]; destination: Upstream }
  | { type: 'answer'; id: number; answer: WrapperAnswers[keyof WrapperAnswers] }
  | { type: 'exit'; exitCode: number; stdout: string; stderr: string }
