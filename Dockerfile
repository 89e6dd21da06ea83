# Any image with Rust, a C compiler, bash and a static glibc of 2.34 or later.
ARG BUILDER=rust:1.100-bookworm

FROM ${BUILDER} AS build
WORKDIR /src
COPY . .
RUN hack/build --release

FROM scratch
LABEL org.opencontainers.image.title=Baton org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/baton /src/target/release/baton-agent /src/LICENSE /
USER 65532:65532
ENTRYPOINT ["/baton"]
