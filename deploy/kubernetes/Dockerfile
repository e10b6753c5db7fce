# `make image` builds this in a folder that holds only the static programs: muster, nats-server and etcd.
FROM scratch
COPY . /bin/
USER 65532:65532
ENTRYPOINT ["muster"]
