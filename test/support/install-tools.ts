import { existsSync } from 'node:fs'
import { dirname, resolve } from 'node:path'
import { findInstaller, findTools, install } from '../../src/sandbox/tools.ts'

const OLDER_HELMS = ['3.9.0', '4.0.5'] as const

export const olderHelm = (version: (typeof OLDER_HELMS)[number]) =>
  resolve(`.cache/shipstep/helm-${version}/helm`)

export async function setup() {
  await findTools()
  for (const version of OLDER_HELMS.filter((it) => !existsSync(olderHelm(it)))) {
    const environment = { packages: [`kubernetes-helm=${version}`], programs: { helm: 'helm' } }
    const installer = await findInstaller(`put Helm ${version} at ${olderHelm(version)}`)
    await install(installer, dirname(olderHelm(version)), [environment])
  }
}
