# Debian 13 has bubblewrap 0.11, the first version with overlays.
FROM node:24-trixie-slim AS build
WORKDIR /source
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
# The image holds what the npm package holds, with the dependencies of the lockfile.
RUN mkdir /kody \
  && npm pack --pack-destination /tmp \
  && tar -xzf /tmp/kody-*.tgz -C /kody --strip-components=1 \
  && npm prune --omit=dev --ignore-scripts --no-audit --no-fund \
  && mv node_modules /kody/
# The lockfile has mise, which installs toolchains, for x64 only.
RUN if [ "$(node -p process.arch)" = arm64 ]; then \
    version=$(node -p 'Object.values(require("./package.json").optionalDependencies)[0]') \
    && npm install --prefix /tmp/arm --ignore-scripts --no-audit --no-fund "@jdxcode/mise-linux-arm64@$version" \
    && cp -r /tmp/arm/node_modules/@jdxcode /kody/node_modules/; \
  fi

FROM node:24-trixie-slim
# Kody starts this Redis itself when REDIS_URL is not set. tini reaps the processes that sandboxes leave.
# The second line is the agent's browser.
# The third is what builds take for granted on CI's machines. Kody installs all other toolchains as they are needed.
RUN apt-get update \
  && apt-get install -y --no-install-recommends bubblewrap ca-certificates git redis-server ripgrep tini \
    chromium fonts-liberation \
    build-essential curl pkg-config python3-venv tzdata unzip xz-utils \
  && rm -rf /var/lib/apt/lists/*
COPY --from=build /kody /opt/kody
RUN ln -s /opt/kody/dist/main.js /usr/local/bin/kody \
  && install -d -o node -g node -m 700 /data /data/settings

USER node
WORKDIR /home/node
ENV HOST=0.0.0.0 PORT=3000 KODY_DATA_DIR=/data
VOLUME /data
EXPOSE 3000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
  CMD ["node", "-e", "fetch(`http://127.0.0.1:${process.env.PORT}/healthz`).then((answer) => process.exit(answer.ok ? 0 : 1))"]
ENTRYPOINT ["tini", "--", "kody"]
CMD ["serve"]
