# The server as one static binary. From the root of the repository:
#
#   CGO_ENABLED=0 GOOS=linux go build -o deploy/conclave ./cmd/conclave
#   docker build -t conclave deploy

# An image with no shell cannot run mkdir, so an empty directory is copied in.
FROM scratch AS empty
WORKDIR /data

FROM scratch
COPY --from=empty --chown=65532:65532 /data /data
COPY zoo.cfg /etc/conclave/zoo.cfg
COPY conclave /usr/local/bin/conclave
USER 65532:65532
VOLUME /data
EXPOSE 2181 2888 7000
HEALTHCHECK --interval=5s --start-period=30s CMD ["conclave", "status"]
ENTRYPOINT ["conclave"]
CMD ["serve", "/etc/conclave/zoo.cfg"]
