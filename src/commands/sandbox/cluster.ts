import { rmSync } from 'node:fs'
import { mkdtemp } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { delimiter, dirname, join } from 'node:path'
import { execa } from 'execa'
import { ShipstepError } from '../../util/errors.ts'
import { packageFile } from '../../util/package.ts'
import { connectToSandbox } from './client.ts'
import { type ControlPlane, startControlPlane } from './control-plane.ts'
import { type PodFailure, SimulatedFailures } from './pod-status.ts'
import { revisitPods, runStandIns } from './stand-ins.ts'
import { findTools, hasControllerManager } from './tools.ts'

export interface ClusterOptions {
  /** Also run the workload controllers and the garbage collector, and have Pods, claims and load balancers become ready. */
  controllers?: boolean
}

/** A real etcd and kube-apiserver. It has no nodes, so no container ever runs. */
export interface TestCluster {
  /** The path of an administrator's kubeconfig. */
  kubeconfig: string
  /** Use it in place of `process.env` for a child. PATH has the test binaries, and KUBECONFIG and Helm's folders are this cluster's. */
  env: Record<string, string>
  /** Runs kubectl and returns its output. Rejects if it fails. */
  kubectl(args: string[], input?: string): Promise<string>
  /** Runs the shipstep CLI in the current folder and returns its results. Rejects unless it exits 0. */
  shipstep(args: string[]): Promise<string>
  /**
   * Makes the stand-in kubelet report this failure for every present and future container with the image. It needs
   * `controllers`, and returns a function that ends the failure.
   */
  failPods(image: string, failure?: PodFailure): Promise<() => Promise<void>>
  stop(): Promise<void>
}

export const CLI = packageFile('dist/cli/main.js')

/** Starts a throwaway cluster. It ends with `stop`, or else with this process. */
export async function startCluster(options: ClusterOptions = {}): Promise<TestCluster> {
  return startTunedCluster([], options)
}

export async function startTunedCluster(
  apiServerFlags: string[],
  { controllers }: ClusterOptions = {},
): Promise<TestCluster & ControlPlane & { simulated: SimulatedFailures }> {
  const tools = await findTools()
  const folder = await mkdtemp(join(tmpdir(), 'shipstep-cluster-'))
  const removeFolder = (): void => rmSync(folder, { recursive: true, force: true, maxRetries: 3 })
  process.once('exit', removeFolder)
  if (controllers && !hasControllerManager(tools))
    throw new ShipstepError(`${tools} lacks kube-controller-manager`, 'Add it, or leave out `controllers`.')
  const controlPlane = await startControlPlane({
    binaries: tools,
    folder,
    prepare: async () => apiServerFlags,
  })
  const stopping = new AbortController()
  if (controllers) await controlPlane.startControllers(['--controllers=endpointslice'])
  const simulated = new SimulatedFailures()
  const standIns = controllers
    ? runStandIns(controlPlane.systemKubeconfig, stopping.signal, simulated)
    : undefined

  const env = {
    ...isolatedEnv(tools, controlPlane.kubeconfig),
    SHIPSTEP_TEST_NO_NODES: 'true',
    // Without controllers no workload ever becomes healthy.
    ...(!controllers && { SHIPSTEP_VERIFY: 'false' }),
  }
  const run = execa({ env, extendEnv: false })
  return {
    ...controlPlane,
    env,
    kubectl: async (args, input = '') => (await run('kubectl', args, { input })).stdout,
    shipstep: async (args) => (await run(process.execPath, [CLI, ...args])).stdout,
    simulated,
    async failPods(image, failure = 'CrashLoopBackOff') {
      if (!controllers)
        throw new ShipstepError(
          'This cluster has no Pods that could fail',
          'Start it with `{ controllers: true }`.',
        )
      const kube = await connectToSandbox(controlPlane.systemKubeconfig, stopping.signal)
      simulated.failures.set(image, failure)
      await revisitPods(kube, simulated)
      return () => {
        simulated.failures.delete(image)
        return revisitPods(kube, simulated)
      }
    },
    async stop() {
      stopping.abort()
      await standIns
      await controlPlane.stop()
      process.off('exit', removeFolder)
      removeFolder()
    },
  }
}

/** Returns an environment in which the tools reach this cluster alone, and keep their files beside its kubeconfig. */
export function isolatedEnv(tools: string, kubeconfig: string): Record<string, string> {
  const folder = dirname(kubeconfig)
  const inherited = Object.entries(process.env).flatMap(([name, value]) =>
    value === undefined || /^(KUBE|HELM|SHIPSTEP_)/.test(name) ? [] : [[name, value] as const],
  )
  return {
    ...Object.fromEntries(inherited),
    PATH: `${tools}${delimiter}${process.env.PATH}`,
    KUBECONFIG: kubeconfig,
    KUBECACHEDIR: join(folder, 'kube-cache'),
    KUBERC: 'off',
    HELM_CACHE_HOME: join(folder, 'helm', 'cache'),
    HELM_CONFIG_HOME: join(folder, 'helm', 'config'),
    HELM_DATA_HOME: join(folder, 'helm', 'data'),
    HELMFILE_CACHE_HOME: join(folder, 'helm', 'helmfile'),
  }
}
