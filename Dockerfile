# `make image` assembles the same image without a Docker engine.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN make static

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/static/unmoor /unmoor
USER 65532:65532
ENTRYPOINT ["/unmoor"]
