# The context is a folder of static binaries for the target platform, and the CA roots.
# hack/image prepares it, for amd64 or arm64.
FROM scratch
COPY ca-certificates.crt /etc/ssl/certs/
COPY ipkeeper ipkeeperd ipkeeperctl /usr/local/bin/
LABEL org.opencontainers.image.title=ipkeeper org.opencontainers.image.licenses=Apache-2.0
ENV PATH=/usr/local/bin
ENTRYPOINT ["/usr/local/bin/ipkeeperd"]
