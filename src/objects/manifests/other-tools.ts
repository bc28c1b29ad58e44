import type { ManifestSet } from './parse.ts'

// Their files have an apiVersion and a kind, but no API server takes them.
const TOOL_GROUPS =
  /^(builtin$|(kustomize\.config\.k8s\.io|skaffold|kpt\.dev|kind\.x-k8s\.io|k3d\.io|eksctl\.io|backstage\.io|kubeadm\.k8s\.io|audit\.k8s\.io|\w+\.config\.k8s\.io)\/)/

/** Whether a file that was found in a folder is plainly not for Kubernetes, even if it does not parse. */
export function isOtherToolsFile(text: string, { manifests, problems }: ManifestSet): boolean {
  const versions = [...text.matchAll(/^apiVersion: *["']?([\w./-]+)/gm)].map(([, version = '']) => version)
  // istioctl reads an IstioOperator that has no name.
  const isForIstioctl =
    problems.length > 0 && manifests.length === 0 && /^kind: *IstioOperator\s*$/m.test(text)
  if (isForIstioctl || (versions.length > 0 && versions.every((version) => TOOL_GROUPS.test(version))))
    return true
  const has = (key: string): boolean => new RegExp(`\\b${key}["']?\\s*:`).test(text)
  return manifests.length === 0 && !has('apiVersion') && !(has('kind') && has('metadata'))
}
