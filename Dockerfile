FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /out/varco ./cmd/varco && mkdir /out/empty

FROM scratch
# The roots are for a policy's jwks_url. Time zones are inside the binary.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/varco /usr/local/bin/varco
# A new volume takes the owner of the directory that it is mounted on.
COPY --from=build --chown=65532:65532 /out/empty /var/lib/varco
COPY --from=build --chown=65532:65532 /out/empty /run/varco
# replay and calibrate keep scratch files there.
COPY --from=build --chown=65532:65532 /out/empty /tmp
USER 65532:65532
# Off loopback a node refuses to start without VARCO_SECRET_FILE.
ENV VARCO_BIND=0.0.0.0 VARCO_DATA_DIR=/var/lib/varco
# HTTP, gRPC, peers and gossip.
EXPOSE 8429 9429 7429 7430 7430/udp
HEALTHCHECK --interval=5s --timeout=4s --start-period=30s CMD ["varco", "health"]
ENTRYPOINT ["varco"]
CMD ["serve"]
