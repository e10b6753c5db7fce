# compose.sh builds this in a folder that holds only the static programs.
FROM scratch
COPY . /bin/
