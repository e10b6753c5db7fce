package simulation

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/proto/busv1"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/formats/internal/transcript"
)

var (
	out      = flag.String("out", "", "the folder to write")
	recorded = flag.String("record", "", "the seeds to record, with commas between them")
	start    = flag.String("start", "", "the folder for what site.sh starts from")
)

const commandsBetweenCheckpoints = 16

func TestRecord(t *testing.T) {
	logs := filepath.Join(*out, "logs")
	require.NoError(t, os.MkdirAll(logs, 0o777))
	require.NoError(t, os.WriteFile(filepath.Join(*out, "fields.txt"), fieldNames(), 0o666))

	for _, path := range must(filepath.Glob("scripts/*.txt")) {
		name := strings.TrimSuffix(filepath.Base(path), ".txt")
		steps, _ := transcribe(runScript(path), true)
		require.NoError(t, transcript.Write(filepath.Join(logs, name+".gz"), steps))
		t.Log(name, len(steps), "commands")
	}
	for i, seed := range strings.Split(*recorded, ",") {
		steps, end := transcribe(runSeed(must(strconv.ParseUint(seed, 10, 64))), false)
		require.NoError(t, transcript.Write(filepath.Join(logs, "seed-"+seed+".gz"), steps))
		t.Log("seed", seed, len(steps), "commands")
		if i == 0 {
			require.NoError(t, writeBackup(filepath.Join(*start, "seed.backup"), end))
		}
	}
	require.NoError(t, writeAuthority(filepath.Join(*start, "setup", "authority")))
}

// transcribe applies a log, and notes what it leads to. A script's jobs live for only a few commands, so its log needs a
// checkpoint after each plan as well.
func transcribe(log [][]byte, afterEachPlan bool) ([]transcript.Step, *federation.View) {
	state := federation.NewState()
	var last transcript.Observation
	var steps []transcript.Step
	for i, data := range log {
		applied, err := state.Apply(decode(data))
		step := transcript.Step{
			Command: data,
			Result:  encode(transcript.Result(applied, musterv1.AsRefusal(err))),
			Digest:  transcript.Digest(state.View()),
		}
		due := i%commandsBetweenCheckpoints == 0 || i == len(log)-1
		if due || afterEachPlan && decode(data).GetPlan() != nil {
			next := transcript.Observe(state.View())
			step.Checkpoint = true
			step.Changes = changes(last, next)
			last = next
		}
		steps = append(steps, step)
	}
	return steps, state.View()
}

func changes(before, after transcript.Observation) (all []transcript.Change) {
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if after[key] == nil {
			all = append(all, transcript.Change{Key: key})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(after)) {
		if message := after[key]; !proto.Equal(before[key], message) {
			all = append(all, transcript.Change{Key: key, Type: string(proto.MessageName(message)), Data: encode(message)})
		}
	}
	return all
}

// fieldNames lists the fields of the API's responses and of the pieces, and of every message inside those.
func fieldNames() []byte {
	names := map[string]bool{}
	var add func(protoreflect.MessageDescriptor)
	add = func(message protoreflect.MessageDescriptor) {
		for i := range message.Fields().Len() {
			field := message.Fields().Get(i)
			name := string(field.FullName())
			if names[name] {
				continue
			}
			names[name] = true
			if field.Message() != nil {
				add(field.Message())
			}
		}
	}
	methods := musterv1.File_musterv1_admin_proto.Services().Get(0).Methods()
	for i := range methods.Len() {
		add(methods.Get(i).Output())
	}
	add(new(busv1.Down).ProtoReflect().Descriptor())
	return fmt.Appendln(nil, strings.Join(slices.Sorted(maps.Keys(names)), "\n"))
}

func planCommand(plan *logv1.Plan) *logv1.Command {
	return &logv1.Command{Op: &logv1.Command_Plan{Plan: plan}}
}
