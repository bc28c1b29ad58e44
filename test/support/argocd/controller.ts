import { execaSync } from 'execa'
import { startRealController } from './real-controller.ts'
import { installCrd } from './setup.ts'
import { startStandInController } from './stand-in-controller.ts'

// The same scenarios run against the stand-in or, given the path of an `argocd` binary, against Argo CD itself.
const binary = process.env.SHIPSTEP_TEST_ARGOCD

export const version = binary
  ? /v(\d+\.\d+\.\d+)/.exec(
      execaSync(binary, ['version', '--client', '--short'], { env: { ARGOCD_BINARY_NAME: 'argocd' } }).stdout,
    )[1]
  : undefined

export const controllerName = version ? `Argo CD ${version}` : 'a stand-in for Argo CD'

/** In the scene's namespace. Gives a function that stops it. */
export async function startController(scene) {
  await Promise.all(['Application', 'AppProject'].map((kind) => installCrd(scene, kind)))
  return binary ? startRealController(scene, binary) : startStandInController(scene)
}
