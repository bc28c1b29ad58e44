// A cluster with one real node. The control plane listens on loopback. The kubelet, kube-proxy and containerd run in a
// QEMU machine, which can reach the API server and nothing else, and whose writes to its disk are thrown away.
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { execa } from 'execa'
import { afterAll, beforeAll } from 'vitest'
import { isolatedEnv } from '../../src/commands/sandbox/cluster.ts'
import { startControlPlane } from '../../src/commands/sandbox/control-plane.ts'
import { freePort, startDaemon } from '../../src/commands/sandbox/daemon.ts'
import { findTools } from '../../src/commands/sandbox/tools.ts'
import { poll } from '../../src/util/time.ts'
import { scenesIn } from '../support/scene.ts'
import { buildGuest } from './guest.ts'

/** The API server's address on the machine's private network. */
const API_IN_GUEST = '10.0.2.100'
const VOLUMES = 60
const KERNEL_ARGUMENTS = [
  'root=/dev/nvme0n1 rootwait rw init=/init console=ttyS0 quiet panic=-1',
  // These turn off what is slow under emulation.
  'clocksource=tsc tsc=reliable mitigations=off norandmaps init_on_alloc=0 transparent_hugepage=never',
  'apparmor=0 audit=0 psi=0 ipv6.disable=1',
].join(' ')

/** Boots the cluster for one test file. `buildImages` may build more images, in a folder that it is given. */
export function useRealNode(buildImages = async (_folder: string, _tools: string): Promise<string[]> => []) {
  const cleanUps = []
  let cluster
  afterAll(async () => {
    for (const cleanUp of cleanUps.reverse()) await cleanUp()
  })
  beforeAll(async () => {
    const [guest, tools] = [await buildGuest(), await findTools()]
    const folder = mkdtempSync(join(tmpdir(), 'shipstep-node-'))
    cleanUps.push(() => rmSync(folder, { recursive: true, force: true }))
    const images = [
      ...readdirSync(join(guest, 'images')).map((name) => join(guest, 'images', name)),
      ...(await buildImages(folder, tools)),
    ]
    const plane = await startFullControlPlane(tools, folder)
    cleanUps.push(plane.stop)
    const schedulerFlags = [
      `--kubeconfig=${plane.systemKubeconfig}`,
      '--secure-port=0',
      '--leader-elect=false',
    ]
    cleanUps.push(startDaemon(join(guest, 'kube-scheduler'), schedulerFlags).stop)
    const machine = await boot({ guest, folder, images, kubeconfig: plane.systemKubeconfig })
    cleanUps.push(machine.stop)

    const env = isolatedEnv(tools, plane.kubeconfig)
    const kubectl = async (args: string[], input = '') =>
      (await execa('kubectl', args, { env, extendEnv: false, input })).stdout
    await kubectl(['create', '--filename=-'], JSON.stringify(localStorage()))
    const isReady = async () => / Ready /.test(await kubectl(['get', 'nodes']))
    await poll(isReady, { timeoutMs: 600_000 })
    await machine.ready(isReady)
    cluster = { kubeconfig: plane.kubeconfig, env, kubectl }
  })
  return scenesIn(() => cluster, 'node')
}

async function startFullControlPlane(binaries: string, folder: string) {
  // The kubelet serves with this certificate, and lets in only a client that has it.
  await execa({
    cwd: folder,
  })`openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=kubelet -keyout kubelet.key -out kubelet.crt`
  const plane = await startControlPlane({
    binaries,
    folder,
    prepare: async () => [
      `--advertise-address=${API_IN_GUEST}`,
      '--endpoint-reconciler-type=lease',
      '--disable-admission-plugins=',
      '--kubelet-client-certificate=kubelet.crt',
      '--kubelet-client-key=kubelet.key',
      '--kubelet-preferred-address-types=Hostname',
    ],
  })
  await plane.startControllers([
    '--controllers=*',
    '--root-ca-file=apiserver.crt',
    '--node-monitor-grace-period=5m',
  ])
  return plane
}

async function boot({ guest, folder, images, kubeconfig }) {
  const config = JSON.parse(readFileSync(kubeconfig, 'utf8'))
  const [apiPort, kubeletPort] = [new URL(config.clusters[0].cluster.server).port, await freePort()]
  config.clusters[0].cluster = {
    server: `https://${API_IN_GUEST}:${apiPort}`,
    'certificate-authority': 'apiserver.crt',
  }
  writeFileSync(join(folder, 'guest.kubeconfig'), JSON.stringify(config))
  writeFileSync(join(folder, 'kubelet.json'), JSON.stringify(kubeletConfiguration(kubeletPort)))
  const files = ['guest.kubeconfig', 'kubelet.json', 'kubelet.crt', 'kubelet.key', 'apiserver.crt']
  await execa({ cwd: folder })`tar --create --file=boot.tar --transform=s/guest.// ${files}`

  const network = [
    'user,model=virtio-net-pci,restrict=on,ipv6=off',
    `hostfwd=tcp:127.0.0.1:${kubeletPort}-:${kubeletPort}`,
    `guestfwd=tcp:${API_IN_GUEST}:${apiPort}-cmd:"${join(guest, 'busybox')}" nc 127.0.0.1 ${apiPort}`,
  ]
  const flags = [
    '-accel tcg -cpu Nehalem -smp 1 -m 4G -nodefaults -no-reboot -display none -serial stdio'.split(' '),
    ['-kernel', join(guest, 'vmlinuz'), '-append', KERNEL_ARGUMENTS, '-nic', network.join()],
    // The kernel has the driver for NVMe built in, so it needs no initial RAM disk.
    ['-drive', `id=root,if=none,format=raw,snapshot=on,file=${join(guest, 'disk')}`],
    ['-device', 'nvme,serial=root,drive=root'],
    ['boot.tar', ...images].flatMap((file) => ['-drive', `if=virtio,format=raw,readonly=on,file=${file}`]),
  ]
  return startDaemon('qemu-system-x86_64', flags.flat(), { ...process.env, TMPDIR: folder }, folder)
}

const kubeletConfiguration = (port: number) => ({
  apiVersion: 'kubelet.config.k8s.io/v1beta1',
  kind: 'KubeletConfiguration',
  port,
  tlsCertFile: 'kubelet.crt',
  tlsPrivateKeyFile: 'kubelet.key',
  authentication: { x509: { clientCAFile: 'kubelet.crt' } },
  authorization: { mode: 'AlwaysAllow' },
  // No DNS server runs there, so a Pod finds a Service through its environment.
  clusterDNS: ['10.96.0.10'],
  cgroupsPerQOS: false,
  enforceNodeAllocatable: [],
  makeIPTablesUtilChains: false,
  runtimeRequestTimeout: '10m',
})

/** A default StorageClass, whose volumes are folders on the node. */
function localStorage() {
  const storageClass = {
    apiVersion: 'storage.k8s.io/v1',
    kind: 'StorageClass',
    metadata: { name: 'local', annotations: { 'storageclass.kubernetes.io/is-default-class': 'true' } },
    provisioner: 'kubernetes.io/no-provisioner',
    volumeBindingMode: 'WaitForFirstConsumer',
  }
  const volumes = Array.from({ length: VOLUMES }, (_, index) => ({
    apiVersion: 'v1',
    kind: 'PersistentVolume',
    metadata: { name: `local-${index}` },
    spec: {
      storageClassName: 'local',
      accessModes: ['ReadWriteOnce'],
      capacity: { storage: '1Gi' },
      hostPath: { type: 'DirectoryOrCreate', path: `/volumes/${index}` },
    },
  }))
  return { apiVersion: 'v1', kind: 'List', items: [storageClass, ...volumes] }
}
