import { chmodSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { execa } from 'execa'
import { expect, onTestFinished, test } from 'vitest'
import { controlPlanePackages, findServerBinaries } from '../../../src/commands/sandbox/tools.ts'
import { ROOT } from '../../support/scene.ts'

function newFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'shipstep-binaries-'))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  return folder
}

test('a version that conda-forge lacks is named as that, with the way to bring your own', async () => {
  const finding = findServerBinaries(
    '1.99',
    { XDG_CACHE_HOME: newFolder() },
    { info() {} },
    new AbortController().signal,
  )
  await expect(finding).rejects.toMatchObject({
    message: 'conda-forge has no kubernetes-server=1.99 for this platform',
    hint: expect.stringContaining('KUBEBUILDER_ASSETS'),
  })
})

test.each([
  ['darwin', 'x64'],
  ['linux', 'arm64'],
  ['win32', 'x64'],
])('on %s with %s nothing is fetched, and the network is not blamed', (platform, arch) => {
  expect(() => controlPlanePackages({ platform, arch }, '1.34', 'bring them')).toThrow(
    `conda-forge builds no current Kubernetes server for ${platform} on ${arch}`,
  )
})

test.each([0, 1])(
  'on Apple Silicon, etcd alone is the build for Intel. With a STAND-IN for micromamba, whose etcd exits %i',
  async (exitCode) => {
    const folder = newFolder()
    const script = `#!/bin/sh
    [ "$1" = create ] || exit 0
    echo "$8 $CONDA_SUBDIR" >> ${folder}/calls && mkdir -p "$4/bin" && cd "$4/bin"
    for name in etcd kube-apiserver kube-controller-manager; do printf '#!/bin/sh\\nexit ${exitCode}' > $name; chmod +x $name; done`
    writeFileSync(join(folder, 'micromamba'), script)
    chmodSync(join(folder, 'micromamba'), 0o755)
    const program = `
    import { installFromConda } from '${ROOT}/src/commands/sandbox/conda.ts'
    import { controlPlanePackages } from '${ROOT}/src/commands/sandbox/tools.ts'
    await installFromConda('${folder}/cache', controlPlanePackages({ platform: 'darwin', arch: 'arm64' }, '1.34', ''), { alternative: '' })`
    writeFileSync(join(folder, 'install.mts'), program)
    const { stderr } = await execa(`${ROOT}/node_modules/.bin/jiti`, [join(folder, 'install.mts')], {
      env: { PATH: `${folder}:${process.env.PATH}` },
      reject: false,
    })
    expect(readFileSync(join(folder, 'calls'), 'utf8')).toBe('kubernetes-server=1.34 \netcd=3.4.16 osx-64\n')
    expect(existsSync(join(folder, 'cache/etcd'))).toEqual(exitCode === 0)
    expect(stderr.includes('only for Intel Macs'), stderr).toBe(exitCode === 1)
  },
)
