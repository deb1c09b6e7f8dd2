FROM --platform=$BUILDPLATFORM golang:1.27-trixie AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN packaging/notices.sh >/THIRD_PARTY_NOTICES
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /errand ./cmd/errand

# errand requires a shell and git. Add the project's toolchain in a derived image.
FROM debian:trixie-slim
# safe.directory lets git use a mounted checkout that another user owns. GitLab CI clones into /builds.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 errand \
    && install -d -o errand -g errand /work \
    && git config --system --add safe.directory /work \
    && git config --system --add safe.directory '/builds/*'
COPY --from=build /errand /usr/local/bin/errand
COPY --from=build /src/LICENSE /THIRD_PARTY_NOTICES /usr/share/doc/errand/
USER 1000:1000
WORKDIR /work
ENTRYPOINT ["errand"]
