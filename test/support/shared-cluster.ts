import { startTunedCluster } from '../../src/commands/sandbox/cluster.ts'

export async function setup(project) {
  Object.assign(process.env, project.config.env)
  const { kubeconfig, env, stop } = await startTunedCluster(['--enable-priority-and-fairness=false'])
  project.provide('sharedCluster', { kubeconfig, env })
  return stop
}
