import { cpSync, existsSync, symlinkSync } from 'node:fs'
import { execa } from 'execa'
import { beforeAll, expect, test } from 'vitest'
import { configMap, LARGE } from '../support/objects.ts'
import { lastApplied, ROOT, useCluster } from '../support/scene.ts'

const newScene = useCluster()
const sources = {}

// From a copy, because packing builds, and other tests are running what is in dist/.
beforeAll(async () => {
  const scene = await newScene()
  const files =
    'package.json package-lock.json .npmrc .gitignore tsconfig.json tsconfig.build.json rolldown.config.js bin src upgrades charts'
  for (const file of files.split(' ')) cpSync(`${ROOT}/${file}`, scene.path(file), { recursive: true })
  const git = (args) =>
    scene.program('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args.split(' ')], {
      env: { ...scene.env, GIT_CONFIG_GLOBAL: '/dev/null' },
    })
  for (const args of ['init', 'add .', 'commit -m copy']) await git(args)
  symlinkSync(`${ROOT}/node_modules`, scene.path('node_modules'))
  const { stdout } = await scene.program('npm', ['pack', '--silent'])
  sources['npm pack'] = scene.path(stdout.split('\n').at(-1))
  sources['a git URL'] = `git+file://${scene.folder}`
})

test.each(['npm pack', 'a git URL'])(
  "installed from %s, it runs v6_2_0 and a user's own module",
  { timeout: 300_000 },
  async (source) => {
    const scene = await newScene()
    scene.write('package.json', '{}')
    await scene.program('npm', ['install', '--prefer-offline', '--no-audit', '--no-fund', sources[source]])
    const shipstep = (args) => scene.program('node_modules/.bin/shipstep', args.split(' '))

    expect(scene.read('node_modules/shipstep/dist/THIRD-PARTY-NOTICES.txt')).toContain('Name: zod')
    expect(existsSync(scene.path('node_modules/zod'))).toBe(false)

    await scene.apply(configMap('large', { a: LARGE }))
    await shipstep('up --from 6.1.0 --no-sync')
    expect(lastApplied(await scene.get('cm/large'))).toBeUndefined()

    await shipstep('new 6.3.0')
    expect((await shipstep('up --no-sync')).stderr).toContain('Upgrading from 6.2.0 to 6.3.0')
    expect((await scene.ledger()).version).toBe('6.3.0')

    scene.chart('app', [configMap('c')])
    scene.helmfile([{ name: 'app' }])
    scene.env.SHIPSTEP_TEST_BIN = scene.env.PATH.split(':')[0]
    expect((await shipstep('plan')).stdout).toContain('has 1 change and no blocker')
    await shipstep(source === 'npm pack' ? 'rehearse' : 'apply')
    expect(Boolean(await scene.get('cm/c'))).toBe(source !== 'npm pack')

    scene.write(
      'check.mts',
      "import { startCluster } from 'shipstep/testing'\nexport const start: () => Promise<{ kubeconfig: string }> = startCluster",
    )
    await execa(
      `${ROOT}/node_modules/.bin/tsc`,
      '--noEmit --strict --module preserve upgrades/v6_3_0.ts check.mts'.split(' '),
      { cwd: scene.folder },
    )
  },
)
