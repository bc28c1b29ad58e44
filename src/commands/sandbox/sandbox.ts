import { spawn } from 'node:child_process'
import { rmSync } from 'node:fs'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import type { KubeClient } from '../../clients/kube/client.ts'
import { CONFIG_MAPS } from '../../objects/kinds.ts'
import { textAt } from '../../objects/value-at.ts'
import type { Session, SessionRuntime } from '../../state/session.ts'
import { packageFile } from '../../util/package.ts'
import { makePrivateFolder } from '../../util/temporary.ts'
import { formatCount } from '../../util/text.ts'
import { connectToSandbox } from './client.ts'
import { type ControlPlane, startControlPlane } from './control-plane.ts'
import { type ClusterCopy, copyCluster, verifyCopy } from './copy.ts'
import type { Etcd } from './etcd.ts'
import { SandboxIsolation } from './isolation.ts'
import { runStandIns } from './stand-ins.ts'
import { findServerBinaries, hasControllerManager } from './tools.ts'

const KEEPER_SCRIPT = packageFile('dist/sandbox-keeper.js')

export interface SandboxOptions {
  /** The live cluster to copy. Without one, the sandbox starts empty. */
  source?: Session
  /** The Kubernetes version, such as `1.34`. The default is that of the source. */
  minor?: string
  contextName?: string
  withControllers: boolean
}

/** A throwaway control plane, which is cut off from the network and encrypts its data. */
export interface Sandbox {
  kubeconfig: string
  folder: string
  kube: KubeClient
  copy: ClusterCopy | undefined
  hasControllers: boolean
  /** Why a run in the sandbox may not show what the live cluster would do. */
  gaps: string[]
  /** This is aborted if a stand-in fails, or when the caller is interrupted. */
  signal: AbortSignal
  /** Leaves the sandbox running after this process has ended, and returns the id of the process that holds it. */
  keep(): number | undefined
}

/** Calls `use` with a new sandbox, and removes it afterwards unless it was kept. */
export async function withSandbox<T>(
  { env, log, signal }: SessionRuntime,
  options: SandboxOptions,
  use: (sandbox: Sandbox) => Promise<T>,
): Promise<T> {
  const { source, contextName = source?.kube.context.name } = options
  const wanted = options.minor ?? (source && minorOf(source.serverVersion))
  const binaries = await findServerBinaries(wanted, env, log, signal)
  const hasControllers = options.withControllers && hasControllerManager(binaries)
  const folder = await makePrivateFolder('sandbox')
  const removeFolder = (): void => rmSync(folder, { recursive: true, force: true, maxRetries: 3 })
  process.once('exit', removeFolder)
  const ending = new AbortController()
  const failing = new AbortController()
  let plane: ControlPlane | undefined
  let isKept = false
  try {
    const isolation = new SandboxIsolation()
    let copy: ClusterCopy | undefined
    const prepare = async (etcd: Etcd): Promise<string[]> => {
      copy = source && (await copyCluster(source, etcd, isolation))
      if (copy) log.info(`Copied ${formatCount(copy.objects)} objects. Starting an API server on them.`)
      return [...(copy?.flags ?? []), ...(await isolation.prepare(folder, hasControllers, ending.signal))]
    }
    const started = await startControlPlane({
      binaries,
      folder,
      contextName,
      namespace: source?.kube.context.namespace,
      prepare,
      signal,
    })
    plane = started
    const kube = await connectToSandbox(started.systemKubeconfig, signal)
    const actual = minorOf((await kube.readVersion()).gitVersion)
    const gaps = [
      ...(wanted && wanted !== actual
        ? [`The binaries are of Kubernetes ${actual}, and not of ${wanted}`]
        : []),
      ...(copy ? [...copy.gaps, ...(await verifyCopy(kube, copy, log))] : []),
    ]
    if (hasControllers) await started.startControllers(await readRootCaFlags(kube, folder))
    if (options.withControllers)
      runStandIns(started.systemKubeconfig, ending.signal).catch((error: unknown) => failing.abort(error))
    const keep = (): number | undefined => {
      isKept = true
      return handToKeeper(started, folder)
    }
    return await use({
      kubeconfig: started.kubeconfig,
      folder,
      kube,
      copy,
      hasControllers,
      gaps,
      signal: AbortSignal.any([signal, failing.signal]),
      keep,
    })
  } finally {
    ending.abort()
    process.off('exit', removeFolder)
    if (!isKept) {
      await plane?.stop()
      removeFolder()
    }
  }
}

function minorOf(version: string): string | undefined {
  return /^v?(\d+\.\d+)/.exec(version)?.[1]
}

/**
 * Gives the controllers the live cluster's CA. With another, they would rewrite `kube-root-ca.crt` in every namespace.
 */
async function readRootCaFlags(kube: KubeClient, folder: string): Promise<string[]> {
  const published = textAt(await kube.get(CONFIG_MAPS, { namespace: 'default', name: 'kube-root-ca.crt' }), [
    'data',
    'ca.crt',
  ])
  if (!published) return []
  await writeFile(join(folder, 'root-ca.crt'), published)
  return ['--root-ca-file=root-ca.crt']
}

function handToKeeper(plane: ControlPlane, folder: string): number | undefined {
  const pipes = plane.daemons().flatMap((daemon) => daemon.pipes)
  const args = [KEEPER_SCRIPT, folder, plane.systemKubeconfig, String(pipes.length)]
  return spawn(process.execPath, args, { detached: true, stdio: ['ignore', 'ignore', 'ignore', ...pipes] })
    .pid
}
