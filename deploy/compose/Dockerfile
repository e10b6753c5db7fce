# compose.sh builds this in a folder that holds only the static programs.
FROM scratch
COPY . /bin/
# Pods run as nobody, and witnesses write here.
COPY --chown=65534:65534 records /records
