# The default target runs steps alone. `--target sync` adds what a sync needs: see docs/in-cluster.md.
FROM node:24-alpine AS build
WORKDIR /opt/shipstep
COPY package.json package-lock.json .npmrc tsconfig.json tsconfig.build.json rolldown.config.js ./
COPY src src
COPY upgrades upgrades
RUN npm ci && npm prune --omit=dev

FROM node:24-alpine AS steps
# tini reaps the children of programs that steps run.
RUN apk add --no-cache tini
WORKDIR /opt/shipstep
COPY --from=build /opt/shipstep/node_modules node_modules
COPY --from=build /opt/shipstep/dist dist
COPY package.json LICENSE ./
COPY bin bin
COPY upgrades upgrades
USER 65532:65532
ENTRYPOINT ["tini", "--", "node", "/opt/shipstep/dist/cli/main.js"]

FROM ghcr.io/helmfile/helmfile:v1.5.2 AS helmfile

FROM steps AS sync
USER 0
# The Job works in a volume that root owns, and a run records its commit.
RUN apk add --no-cache ca-certificates git && git config --system safe.directory /work
COPY --from=helmfile /usr/local/bin/helm /usr/local/bin/helmfile /usr/local/bin/kubectl /usr/local/bin/kustomize /usr/local/bin/
# Helm needs a home that it can write to. A volume hides that, so plugins go elsewhere.
ENV HOME=/tmp HELM_PLUGINS=/opt/helm-plugins HELMFILE_UPGRADE_NOTICE_DISABLED=1
WORKDIR /platform
USER 65532:65532

FROM steps
