# From the top of the repository:
#   docker build -f deploy/kubernetes/Dockerfile -t REGISTRY/ballast .
FROM golang:1.26 AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /ballast ./cmd/ballast

# With a shell, so that kubectl exec can pass a token to the client.
FROM busybox:stable
COPY --from=build /ballast /usr/local/bin/ballast
USER 65532:65532
ENTRYPOINT ["ballast"]
