FROM node:24-alpine AS build
WORKDIR /opt/shipstep
COPY package.json package-lock.json .npmrc tsconfig.json tsconfig.build.json rolldown.config.js ./
COPY src src
RUN npm ci && npm prune --omit=dev

FROM node:24-alpine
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
