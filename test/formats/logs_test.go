package formats

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/formats/internal/transcript"
)

// A failure shows at most this many documents and records.
const shownDifferences = 5

func TestEveryLogLeadsToWhatItsReleaseMadeOfIt(t *testing.T) {
	forEachLog(t, func(t *testing.T, r release, steps []transcript.Step) {
		state := federation.NewState()
		released := transcript.Observation{}
		// The digest finds the command at fault. The replay goes on to the next checkpoint, which can show the difference.
		var faults []string
		for i, step := range steps {
			requireResult(t, state, i, step)
			if faults == nil && transcript.Digest(state.View()) != step.Digest {
				faults = append(faults, "the snapshot's records first differ after "+describe(t, i, step))
			}
			if !step.Checkpoint {
				continue
			}
			require.NoError(t, released.Update(step.Changes))
			faults = append(faults, r.compare(released, state.View())...)
			if len(faults) > 0 {
				t.Fatalf("%s\nThis was seen after %s", strings.Join(faults, "\n"), describe(t, i, step))
			}
		}
		require.True(t, steps[len(steps)-1].Checkpoint, "the end of the log was not compared")
	})
}

func TestSnapshotsAlongALogLeadToTheSameEnd(t *testing.T) {
	const commandsBetweenSnapshots = 50
	forEachLog(t, func(t *testing.T, r release, steps []transcript.Step) {
		state := federation.NewState()
		released := transcript.Observation{}
		for i, step := range steps {
			requireResult(t, state, i, step)
			require.NoError(t, released.Update(step.Changes))
			if i%commandsBetweenSnapshots == 0 {
				state = restored(t, state.View())
				require.Equal(t, step.Digest, transcript.Digest(state.View()), "the records differ after %s", describe(t, i, step))
			}
		}
		faults := r.compare(released, state.View())
		if len(faults) > 0 {
			t.Fatal(strings.Join(faults, "\n"))
		}
	})
}

func TestTheLogsHoldEveryKindOfCommandOfLevelOne(t *testing.T) {
	kinds := []string{
		"lead", "submit", "cancel", "delete", "plan", "join", "inventory", "reports",
		"silence", "cordon", "restore", "resume", "raise", "create_token", "enrol",
	}
	accepted := map[string]bool{}
	for _, r := range releases(t) {
		for _, name := range logsOf(t, r) {
			steps, err := transcript.Read(r, name)
			require.NoError(t, err)
			for _, step := range steps {
				command := decode(t, step.Command, new(logv1.Command)).ProtoReflect()
				kind := command.WhichOneof(command.Descriptor().Oneofs().ByName("op"))
				if decode(t, step.Result, new(logv1.Receipt)).GetRefusal() == nil {
					accepted[string(kind.Name())] = true
				}
			}
		}
	}
	require.Subset(t, slices.Sorted(maps.Keys(accepted)), kinds)
}

func logsOf(t *testing.T, r release) []string {
	t.Helper()
	names, err := fs.Glob(r, "logs/*.gz")
	require.NoError(t, err)
	require.NotEmpty(t, names, "release %s has no logs", r.commit)
	return names
}

func forEachLog(t *testing.T, test func(*testing.T, release, []transcript.Step)) {
	t.Parallel()
	for _, r := range releases(t) {
		for _, name := range logsOf(t, r) {
			t.Run(r.commit+"/"+strings.TrimSuffix(path.Base(name), ".gz"), func(t *testing.T) {
				t.Parallel()
				steps, err := transcript.Read(r, name)
				require.NoError(t, err)
				test(t, r, steps)
			})
		}
	}
}

func decode[M proto.Message](t *testing.T, data []byte, message M) M {
	require.NoError(t, proto.Unmarshal(data, message))
	return message
}

// describe names a command by its index in the log, which counts from 1, and by the start of its text.
func describe(t *testing.T, i int, step transcript.Step) string {
	return fmt.Sprintf("command %d: %.2000s", i+1, decode(t, step.Command, new(logv1.Command)).String())
}

// requireResult applies a command, and requires the answer that the release gave.
func requireResult(t *testing.T, state *federation.State, i int, step transcript.Step) {
	applied, err := state.Apply(decode(t, step.Command, new(logv1.Command)))
	diff := difference(decode(t, step.Result, new(logv1.Receipt)), transcript.Result(applied, musterv1.AsRefusal(err)))
	if diff != "" {
		t.Fatalf("%s\nIts result differs %s\nToday's refusal: %v", describe(t, i, step), diff, err)
	}
}

// restored returns the state that a broker would read from a snapshot of the view.
func restored(t *testing.T, view *federation.View) *federation.State {
	state, err := federation.Restore(func(yield func(*logv1.Record, error) bool) {
		for record := range view.Records() {
			if !yield(decode(t, transcript.Encode(record), new(logv1.Record)), nil) {
				return
			}
		}
	})
	require.NoError(t, err)
	return state
}

// compare says how a view differs from what the release observed. A document may have gained fields. A record may not,
// because brokers of different versions compare digests of their records.
func (r release) compare(released transcript.Observation, view *federation.View) []string {
	today := transcript.Observe(view)
	both := maps.Clone(released)
	maps.Copy(both, today)
	var faults []string
	for _, key := range slices.Sorted(maps.Keys(both)) {
		want, got := released[key], today[key]
		if proto.Equal(want, got) {
			continue
		}
		if got != nil && !transcript.IsRecord(key) {
			got = r.known(got)
		}
		if diff := difference(want, got); diff != "" {
			faults = append(faults, key+" differs "+diff)
		}
		if len(faults) == shownDifferences {
			break
		}
	}
	return faults
}
