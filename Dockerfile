# docker build -t ballast .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /out/ballast ./cmd/ballast
RUN deploy/package/licenses >/out/THIRD_PARTY_LICENSES && mkdir /out/data

# Tasks and services need a shell, and a health check needs wget.
FROM busybox:stable
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/LICENSE /out/THIRD_PARTY_LICENSES /usr/share/doc/ballast/
COPY --from=build /out/ballast /usr/local/bin/
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
ENV HOME=/data
WORKDIR /data
VOLUME /data
EXPOSE 7420
ENTRYPOINT ["ballast"]
