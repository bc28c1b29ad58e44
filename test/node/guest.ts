// The virtual machine's kernel, disk and images, which are built once from Debian's and conda-forge's packages.
import { createHash } from 'node:crypto'
import {
  cpSync,
  existsSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { execa } from 'execa'
import { installFromConda } from '../../src/commands/sandbox/conda.ts'

const KUBERNETES = '1.34.3'
const DEBIAN = 'trixie'
const HOST_PACKAGES = {
  'qemu-system-x86_64': 'qemu-system-x86',
  mmdebstrap: 'mmdebstrap',
  mke2fs: 'e2fsprogs',
  openssl: 'openssl',
}
const GUEST_PACKAGES =
  'linux-image-cloud-amd64 kmod mount iptables containerd crun containernetworking-plugins'.split(' ')
const INIT = join(import.meta.dirname, 'init.sh')
// Only root has /usr/sbin on its PATH.
const PATH = `${process.env.PATH}:/usr/sbin`
const run = execa({ env: { PATH } })

const GUEST_FILES = {
  'etc/shipstep-guest': '',
  'etc/hosts': '127.0.0.1 localhost\n',
  'etc/resolv.conf': '',
  'etc/cni/net.d/pods.conflist': JSON.stringify({
    cniVersion: '1.0.0',
    name: 'pods',
    plugins: [
      {
        type: 'bridge',
        isDefaultGateway: true,
        hairpinMode: true,
        ipam: { type: 'host-local', subnet: '10.244.0.0/16' },
      },
    ],
  }),
  // crun starts a container several times faster than runc does under emulation.
  'etc/containerd/config.toml': `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { BinaryName = "/usr/bin/crun" }
`,
}

/** Returns the folder that has `vmlinuz`, `disk`, `images/`, `busybox` and `kube-scheduler`. */
export async function buildGuest() {
  requireHostPrograms()
  const recipe = [import.meta.filename, INIT].map((file) => readFileSync(file)).join()
  const guest = resolve('.cache/shipstep', `node-${sha256(recipe).slice(0, 8)}`)
  if (existsSync(guest)) return guest
  const programs = await installKubernetes()
  const staging = mkdtempSync(`${guest}-`)
  try {
    await buildDisk(staging, programs)
    await buildImages(staging)
    cpSync(join(programs, 'kube-scheduler'), join(staging, 'kube-scheduler'))
    renameSync(staging, guest)
    return guest
  } finally {
    rmSync(staging, { recursive: true, force: true })
  }
}

function requireHostPrograms() {
  if (process.platform !== 'linux' || process.arch !== 'x64')
    throw new Error('The real node needs Linux on x86-64, with Debian or Ubuntu.')
  const isInstalled = (program) => PATH.split(':').some((folder) => existsSync(join(folder, program)))
  const missing = Object.entries(HOST_PACKAGES).flatMap(([program, name]) =>
    isInstalled(program) ? [] : name,
  )
  if (missing.length > 0)
    throw new Error(`The real node needs more programs. Install them: apt-get install ${missing.join(' ')}`)
}

async function installKubernetes() {
  const folder = resolve('.cache/shipstep', `kubernetes-node-${KUBERNETES}`)
  const packages = ['node', 'server'].map((part) => `kubernetes-${part}=${KUBERNETES}`)
  const programs = Object.fromEntries(['kubelet', 'kube-proxy', 'kube-scheduler'].map((it) => [it, it]))
  const alternative = `put ${Object.keys(programs).join(', ')} in ${folder}`
  if (!existsSync(folder)) await installFromConda(folder, [{ packages, programs }], { alternative })
  return folder
}

/** Unpacks Debian's packages, with busybox for the commands that they lack. No script of a package runs. */
export async function unpackDebian(root: string, packages: string[]) {
  const include = `--include=base-files,busybox-static,${packages}`
  await run`mmdebstrap --quiet --mode=chrootless --variant=extract ${include} ${DEBIAN} ${root}`
  writeFileSync(join(root, 'etc/passwd'), 'root:x:0:0::/root:/bin/sh\n')
  await linkBusybox(join(root, 'usr/bin'))
}

async function linkBusybox(folder: string) {
  for (const command of (await run`${join(folder, 'busybox')} --list`).stdout.split('\n'))
    if (!lstatSync(join(folder, command), { throwIfNoEntry: false }))
      symlinkSync('busybox', join(folder, command))
}

async function buildDisk(guest: string, programs: string) {
  const root = join(guest, 'root')
  const inRoot = (path: string) => join(root, path)
  await unpackDebian(root, GUEST_PACKAGES)
  for (const [path, content] of Object.entries(GUEST_FILES)) {
    mkdirSync(dirname(inRoot(path)), { recursive: true })
    writeFileSync(inRoot(path), content)
  }
  cpSync(INIT, inRoot('init'))
  for (const program of ['kubelet', 'kube-proxy'])
    cpSync(join(programs, program), inRoot(`usr/bin/${program}`))

  // The packages' scripts would have made these links, and the index of the kernel's modules.
  for (const name of ['iptables', 'iptables-save', 'iptables-restore'])
    symlinkSync('xtables-nft-multi', inRoot(`usr/sbin/${name}`))
  const [kernel] = readdirSync(inRoot('usr/lib/modules'))
  const loader = [
    inRoot('usr/lib64/ld-linux-x86-64.so.2'),
    '--library-path',
    inRoot('usr/lib/x86_64-linux-gnu'),
  ]
  await run`${loader} ${inRoot('usr/sbin/depmod')} --basedir ${inRoot('usr')} ${kernel}`

  cpSync(inRoot(`boot/vmlinuz-${kernel}`), join(guest, 'vmlinuz'))
  cpSync(inRoot('usr/bin/busybox'), join(guest, 'busybox'))
  await run`mke2fs -q -t ext4 -d ${root} ${join(guest, 'disk')} 12G`
  rmSync(root, { recursive: true })
}

async function buildImages(guest: string) {
  const root = join(guest, 'busybox-root')
  cpSync(join(guest, 'busybox'), join(root, 'bin/busybox'))
  await linkBusybox(join(root, 'bin'))
  await run`mkdir --mode=1777 ${join(root, 'tmp')}`
  mkdirSync(join(guest, 'images'))
  // The kubelet treats the sandbox's image specially, so it has to differ from the others.
  for (const [name, tags] of Object.entries({ pause: [1], app: [1, 2] }))
    await packImage(join(guest, 'images', `${name}.tar`), [root], {
      tags: tags.map((tag) => `localhost/${name}:${tag}`),
      config: { Env: ['PATH=/bin'], Cmd: ['sleep', '365d'], Labels: { name } },
    })
  rmSync(root, { recursive: true })
}

/** Writes an image as `docker save` does, with one layer for each of these folders. */
export async function packImage(file: string, roots: string[], { tags, config }) {
  const folder = mkdtempSync(`${file}-`)
  const layers = roots.map((_, index) => `${index}.tar`)
  for (const [index, root] of roots.entries())
    await run`tar --create --owner=0 --group=0 --file=${join(folder, layers[index])} --directory=${root} .`
  const digests = layers.map((layer) => `sha256:${sha256(readFileSync(join(folder, layer)))}`)
  const files = {
    'manifest.json': [{ Config: 'image.json', RepoTags: tags, Layers: layers }],
    'image.json': {
      os: 'linux',
      architecture: 'amd64',
      config,
      rootfs: { type: 'layers', diff_ids: digests },
    },
  }
  for (const [name, content] of Object.entries(files))
    writeFileSync(join(folder, name), JSON.stringify(content))
  await run`tar --create --file=${file} --directory=${folder} ${readdirSync(folder)}`
  rmSync(folder, { recursive: true })
}

const sha256 = (content) => createHash('sha256').update(content).digest('hex')
