# The builder needs Go, a shell and CA certificates. The base needs nothing.
ARG BUILDER_IMAGE=golang:1.26
ARG BASE_IMAGE=scratch

# Go cross-compiles and the last stage runs nothing, so no platform is emulated.
FROM --platform=$BUILDPLATFORM $BUILDER_IMAGE AS builder
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -tags grpcnotrace \
    -ldflags "-s -w -X github.com/multiccm/multiccm/internal/version.version=$VERSION" \
    -o /out/multiccm ./cmd/multiccm

FROM $BASE_IMAGE
ARG VERSION=dev
LABEL org.opencontainers.image.title=multiccm \
      org.opencontainers.image.licenses=Apache-2.0 \
      org.opencontainers.image.version=$VERSION
COPY --from=builder /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=builder /out/multiccm /usr/local/bin/multiccm
COPY LICENSE /licenses/LICENSE
# A number, since a kubelet cannot check runAsNonRoot against a name.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/multiccm"]
