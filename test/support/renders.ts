export const showing = (name, expression) =>
  `{apiVersion: v1, kind: ConfigMap, metadata: {name: ${name}}, data: {seen: '{{ ${expression} }}'}}`

/** The real Helm, behind a script that notes each render. */
export function notingHelm(scene, helm = 'helm') {
  const script = `#!/bin/sh
case "$*" in *--dry-run*) echo "$*" | sed 's/.*--install \\([^ ]*\\).*/\\1/' >> ${scene.path('notes')} ;; esac
exec ${helm} "$@"`
  return `--helm-binary ${scene.write('noting-helm', script)}`
}
