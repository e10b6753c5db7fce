package replay_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/cmd/muster/internal/replay"
)

// Whatever a file holds, in any format, it is read or refused by its name.
func FuzzReadTrace(f *testing.F) {
	f.Add(gpuTrace)
	f.Add("\ufeffCluster;extra;num_gpus;duration;timestamp\r\n\"a\";x;4.0;1e2;2020-01-01T01:00:40+01:00;\r\n;;;;\r\n")
	f.Add(strings.ReplaceAll(gpuTrace, ",", "\t"))
	f.Add("; a comment\n1 0 5 100 2 -1 -1 2 60 -1 1\n2 10.5 0 -1 0 -1 -1 1 -1\n\n3 -4 0 7 1 -1 -1 1 -1\n")
	f.Add(sacctHeader + "7_1|2027-01-05T09:00:00|1-00:00:00|cpu=3,gres/gpu:a100=3,mem=1.50G,node=2|lab|ana|UNLIMITED\n")
	f.Add("sep=;\ntimestamp;duration;Num Gpus;queue;time_limit;pod_sets\n5 Jan 2027;7.200;2;q;1,5;1 x cpu=1 + 2 x a.b/gpu=1\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range []string{"t.csv", "t.sacct", "t.swf"} {
			if _, err := replay.ReadTrace(name, strings.NewReader(text)); err != nil {
				require.ErrorContains(t, err, name)
			}
		}
	})
}
