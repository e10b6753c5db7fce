package level

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/reflect/protoreflect"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/logv1"
)

// collect adds the fields and enum values that a message can hold. Statuses are cleared before anything is logged.
func collect(names map[string]bool, message protoreflect.MessageDescriptor) {
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		if names[string(field.FullName())] || field.Name() == "status" || !strings.HasPrefix(string(field.FullName()), "muster.") {
			continue
		}
		names[string(field.FullName())] = true
		if field.Message() != nil {
			collect(names, field.Message())
		}
		for j := 0; field.Enum() != nil && j < field.Enum().Values().Len(); j++ {
			names[string(field.Enum().Values().Get(j).FullName())] = true
		}
	}
}

// testdata/first.txt lists what the first release stores, and never changes.
func TestEveryStoredFieldHasALevel(t *testing.T) {
	stored := map[string]bool{}
	collect(stored, new(logv1.Command).ProtoReflect().Descriptor())
	collect(stored, new(logv1.Record).ProtoReflect().Descriptor())
	collect(stored, new(logv1.Receipt).ProtoReflect().Descriptor())

	first, err := os.ReadFile("testdata/first.txt")
	require.NoError(t, err)
	known := strings.Fields(string(first))
	for name, level := range added {
		require.Greater(t, level, uint32(First), name)
		require.LessOrEqual(t, level, uint32(Supported), name)
		known = append(known, string(name))
	}
	require.ElementsMatch(t, known, slices.Collect(maps.Keys(stored)), "give each new field and enum value its level in the table `added`")
}

func TestACommandIsRefusedUntilItsLevelIsInForce(t *testing.T) {
	brokers := []Broker{{"new", 2}, {"old", 1}, {"down", 0}}
	const behind = ": broker old supports only level 1, so upgrade it; broker down is not heard, so start it or remove it"
	for _, c := range []struct {
		command string
		inForce uint32
		want    string
	}{
		{`join {cluster {name: "c", labels {key: "a", value: "b"}}}`, 0, ""},
		{`checkpoint {}`, 1, "the field `checkpoint` needs feature level 2, and the federation is at level 1" + behind},
		{`checkpoint {}`, 2, ""},
		{`join {abilities {all: Images}}`, 0, "the field `abilities` needs feature level 2, and the federation is at level 1" + behind},
		{`join {abilities {all: 63}}`, 2, "the message Abilities has something that the leader's version of Muster does not know; upgrade the brokers, or leave that out"},
	} {
		command := new(logv1.Command)
		require.NoError(t, prototext.Unmarshal([]byte(c.command), command))
		need := Of(command)
		require.Equal(t, c.want == "", need.IsMetAt(c.inForce), c.command)
		if c.want != "" {
			require.EqualError(t, need.Refusal(c.inForce, brokers), c.want, c.command)
		}
	}
}

func TestWhatALaterAgentSaysIsStrippedToTheLevelInForce(t *testing.T) {
	parse := func(text string) *logv1.Command {
		command := new(logv1.Command)
		require.NoError(t, prototext.Unmarshal([]byte(text), command))
		return command
	}
	reports := parse(`reports {reports {job: 7, progress: Gone, outcome {reason: 99, message: "new"}}}`)
	reports.GetReports().GetReports()[0].ProtoReflect().SetUnknown([]byte{0xf8, 0x01, 0x01})
	Strip(reports, Supported)
	require.True(t, proto.Equal(parse(`reports {reports {job: 7, progress: Gone, outcome {message: "new"}}}`), reports), reports)

	const join = `join {agent {id: "a"}, abilities {all: Images}}`
	for inForce, want := range map[uint32]string{1: `join {agent {id: "a"}}`, 2: join} {
		command := parse(join)
		Strip(command, inForce)
		require.True(t, proto.Equal(parse(want), command), command)
	}
}

func TestTheCommonLevelIsTheLowest(t *testing.T) {
	require.EqualValues(t, 1, Common([]Broker{{"a", 2}, {"b", 1}}))
	require.EqualValues(t, Supported, Common([]Broker{{"a", Supported + 1}}))
}
