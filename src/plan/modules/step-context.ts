import type { ServerSideResult } from '../../clients/argocd/application.ts'
import type { LiveObject } from '../../objects/object.ts'
import type { FixOptions, FixReport, ScanReport, Selection } from '../../repair/results.ts'

/** All that a step is given. Every call goes to the one cluster that the run has pinned. */
export interface StepContext {
  kube: Kube
  lastApplied: {
    /** Lists objects with a large last-applied annotation. It fails unless it saw the whole selection. */
    scan(selection?: Selection): Promise<ScanReport>
    /**
     * Strips the annotation from them. It fails unless it repaired the whole selection, and in a dry run it only
     * plans.
     */
    fix(options?: FixOptions): Promise<FixReport>
  }
  helmfile: {
    /** Syncs the releases that match, such as `name=ingress`, prepared and previewed like the main sync. */
    sync(selector: string): Promise<void>
    /** The helmfile environment of this run. */
    environment: string
    /** The helmfile environment's values, which the helmfile's templates see as `.Values`. They may hold secrets. */
    values<T = Record<string, unknown>>(): Promise<T>
  }
  helm: {
    /**
     * Uninstalls a release, and gives whether it was installed. It is planned, gated and reported as a sync is, and a
     * rollback installs it again. `wait` waits until its objects have gone.
     */
    uninstall(
      release: { namespace: string; name: string },
      options?: Wait & { wait?: boolean },
    ): Promise<boolean>
  }
  argocd: ArgoCd
  /** Runs a program, without a shell, and gives its output. Fails unless it exits 0. */
  exec(program: string, args?: string[], options?: { input?: string }): Promise<string>
  /** Calls `probe` until it gives something truthy, and gives that. */
  waitFor<T>(
    what: string,
    probe: () => T | Promise<T>,
    options?: Wait,
  ): Promise<Exclude<NonNullable<T>, false>>
  /** Runs `cleanUp` when the step ends, even by failure, time limit or interrupt. The last one runs first. */
  defer(cleanUp: () => unknown): void
  log: { info(message: string): void; warn(message: string): void }
  /** Aborted when the step has to stop. The calls above heed it by themselves. */
  signal: AbortSignal
  dryRun: boolean
  /** True on the copy of `shipstep rehearse`. Your own code should then leave the outside world alone. */
  rehearsal: boolean
  /** The deployed version. It is null for `shipstep run` on a cluster that has none on record. */
  from: string | null
  to: string
}

export interface Wait {
  /** The time limit, such as `90s`. The default is `10m`, and `0` is no limit. */
  timeout?: string
}

export interface KindRef {
  /** What `kubectl get` takes or, with `apiVersion`, the kind as a manifest spells it. */
  kind: string
  apiVersion?: string
  namespace?: string
}

export interface ListQuery extends KindRef {
  /** A label selector. */
  selector?: string
}

export interface ObjectRef extends KindRef {
  name: string
}

/** For `T`, give your own type or one from `@kubernetes/client-node`. Objects are plain JSON. */
export interface Kube {
  /** Reads an object, or gives undefined if it does not exist. */
  get<T = LiveObject>(ref: ObjectRef, options?: { subresource?: string }): Promise<T | undefined>
  /** Lists objects page by page. Without a namespace, it lists those of all. */
  list<T = LiveObject>(query: ListQuery): AsyncIterable<T>
  /** Server-side apply. It removes what the same manager applied before and now leaves out. */
  apply<T extends object>(
    manifest: T,
    options?: { manager?: string; force?: boolean },
  ): Promise<T & LiveObject>
  /**
   * Patches an object, by default with a merge patch, in which null removes a field. It gives undefined if the object
   * does not exist.
   */
  patch<T = LiveObject>(
    ref: ObjectRef,
    patch: object,
    options?: { type?: 'merge' | 'json' | 'strategic'; subresource?: string },
  ): Promise<T | undefined>
  /**
   * Deletes an object, and gives whether it existed. `orphan` leaves its dependents, and `wait` waits until it has
   * gone.
   */
  delete(ref: ObjectRef, options?: Wait & { orphan?: boolean; wait?: boolean }): Promise<boolean>
  /** Runs a Job to its end. If it fails, the error ends with its log. A finished Job of that name is replaced. */
  runJob(manifest: object, options?: Wait): Promise<void>
  /** Restarts a Deployment, StatefulSet or DaemonSet, and waits for the rollout unless `wait` is false. */
  restart(ref: ObjectRef, options?: Wait & { wait?: boolean }): Promise<void>
  /** Scales a Deployment or StatefulSet, and waits for the rollout unless `wait` is false. */
  scale(ref: ObjectRef, replicas: number, options?: Wait & { wait?: boolean }): Promise<void>
}

/** An Application is named as `name` or `namespace/name`. */
export interface ArgoCd {
  /** Adds ServerSideApply=true or, where a parent would revert that, reports the change to make in Git. */
  enableServerSideApply(application: string): Promise<ServerSideResult>
  /** Starts a sync with the spec's options, and waits for Synced and Healthy. */
  sync(application: string, options?: Wait & { prune?: boolean }): Promise<void>
  /** Waits for Synced and Healthy, in a status that is newer than this call. */
  wait(application: string, options?: Wait): Promise<void>
  /** Turns auto-sync off until the step ends. If the run is killed, the next one turns it on again. */
  pauseAutoSync(application: string): Promise<void>
}
