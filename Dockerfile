# `make image` assembles the same image without a Docker engine.
# Alpine's Rust links musl statically, so the binary resolves names with no library beside it.
FROM rust:1.95-alpine AS build
RUN apk add --no-cache musl-dev
WORKDIR /src
COPY . .
RUN cargo build --locked --release --package unmoor

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/unmoor /unmoor
USER 65532:65532
ENTRYPOINT ["/unmoor"]
