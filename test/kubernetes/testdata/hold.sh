#!/bin/sh
# The command of most pods. It tells the witness that it runs, and exits with the code that the test gives that. On SIGTERM
# it exits with the code in its argument, or else as if the signal had killed it.
trap 'echo stopping; exit ${1:-143}' TERM
echo "hello from rank $RANK"
touch /tmp/code
until wget -qO /tmp/code "http://$WITNESS/$MUSTER_JOB_ID/$MUSTER_ATTEMPT/$RANK"; do sleep 1; done &
wait
echo done
exit "$(cat /tmp/code)"
