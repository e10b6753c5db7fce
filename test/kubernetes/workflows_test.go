//go:build kubernetes

package kubernetes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const jobInWaves = `
apiVersion: batch/v1
kind: Job
metadata: {name: waves}
spec:
  completionMode: Indexed
  completions: 5
  parallelism: 2
  backoffLimitPerIndex: 1
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: images.test/shell:1
          command: [sh, -c, 'echo index $JOB_COMPLETION_INDEX of $MUSTER_TASKS; test $JOB_COMPLETION_INDEX.$MUSTER_ATTEMPT != 3.1']
`

func aBatchJobRunsInWaves(t *testing.T, f *fleet) {
	l := f.newLab(t)
	east := l.join(f.east)
	l.Apply(jobInWaves)
	require.EqualValues(t, 5, l.Await("waves", succeeded).GetTasks().GetSucceeded())
	for task := range 5 {
		require.Contains(t, l.Must("logs", fmt.Sprint("waves:", task)), fmt.Sprintf("index %d of 5\n", task))
	}
	attempts := l.Status("waves:3").GetAttempts()
	require.Len(t, attempts, 2)
	require.NotEqual(t, attempts[0].GetNodes(), attempts[1].GetNodes())
	require.Contains(t, attempts[0].GetNodes(), attempts[0].GetFailedNode())
	east.awaitEmpty()
}

func aHeadReachesItsWorkersAndEndsThem(t *testing.T, f *fleet) {
	l, east, west := joinedPair(t, f)
	head := `for host in $(echo $MUSTER_HOSTS | cut -d, -f2- | tr , ' '); do until wget -qO- $host:8080/rank; do sleep 0.2; done; done`
	worker := `mkdir /tmp/www; echo met $RANK > /tmp/www/rank; exec httpd -f -p 8080 -h /tmp/www`
	set := func(name, fields string, pods int) string {
		return fmt.Sprintf("{name: %s, image: 'images.test/shell:1', %s, %s}", name, fields, l.seats(pods))
	}
	l.Apply(fmt.Sprintf("{kind: Job, name: ray, maxClusters: 2, gracePeriod: 1s, podSets: [%s, %s]}",
		set("head", "endsJob: true, "+script(head), 1), set("worker", script(worker), 2)))
	require.Equal(t, []string{"Completed"}, reasons(l.Await("ray", succeeded)))
	require.Len(t, l.Where("ray"), 2)
	output := l.Must("logs", "ray", "--rank", "0")
	require.Equal(t, 1, strings.Count(output, "met 1\n"), output)
	require.Equal(t, 1, strings.Count(output, "met 2\n"), output)
	l.requireNothingLeft(east, west)
}
