import { existsSync, statSync } from 'node:fs'
import { readdir, readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { rootCertificates } from 'node:tls'

// Where Go, and so kubectl, looks for the system's certificates on Linux and macOS.
const BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
]

/** The authorities to trust where a kubeconfig names none. Node alone would not look at the system's. */
export async function systemAuthorities(env: NodeJS.ProcessEnv): Promise<(string | Buffer)[]> {
  const folders = (env.SSL_CERT_DIR?.split(':') ?? []).filter((folder) => existsSync(folder))
  const inFolders = await Promise.all(
    folders.map(async (folder) => (await readdir(folder)).map((name) => join(folder, name))),
  )
  const files = [env.SSL_CERT_FILE || BUNDLES.find(existsSync), env.NODE_EXTRA_CA_CERTS, ...inFolders.flat()]
  const present = files.filter((file) => file !== undefined).filter(isFile)
  return [...rootCertificates, ...(await Promise.all(present.map((file) => readFile(file))))]
}

function isFile(path: string): boolean {
  return statSync(path, { throwIfNoEntry: false })?.isFile() ?? false
}

/** Returns TLS options that trust these certificates as Go does. OpenSSL would otherwise insist on a self-signed root. */
export function trustOptions<T extends string | Buffer>(ca: T[]): { ca: T[]; allowPartialTrustChain: true } {
  return { ca, allowPartialTrustChain: true }
}
