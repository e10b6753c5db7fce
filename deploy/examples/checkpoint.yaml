# A job that needs five seconds and gets two at a time. It saves its step when it is told to stop, and goes on from there.
kind: Job
name: checkpoint
timeLimit: 2s
onTimeLimit: retry
retries: 10
podSets:
  - resources: {cpu: 1}
    command:
      - sh
      - -c
      - |
        file=/tmp/checkpoint-$MUSTER_JOB_ID  # A real job uses storage that all its nodes see.
        step=$(cat "$file" 2>/dev/null || echo 0)
        trap 'echo $step > "$file"; echo "saved step $step"; exit' TERM
        echo "attempt $MUSTER_ATTEMPT begins at step $step"
        while [ $step -lt 10 ]; do sleep 0.5; step=$((step + 1)); done
        rm -f "$file"
        echo "done after $step steps"
