FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
COPY internal/nosubstrait internal/nosubstrait
RUN go mod download
COPY . .
ARG VERSION=dev
RUN go build -ldflags="-s -w -X github.com/hotfootdb/hotfoot/internal/server.version=${VERSION}" -o /hotfoot ./cmd/hotfoot

# DuckDB needs glibc and libstdc++, which this image has.
FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /hotfoot /usr/local/bin/hotfoot
RUN install -d -o 65532 -g 65532 /var/lib/hotfoot
USER 65532:65532
WORKDIR /var/lib/hotfoot
VOLUME /var/lib/hotfoot
EXPOSE 8080 8042 8081
ENTRYPOINT ["hotfoot"]
CMD ["serve"]
