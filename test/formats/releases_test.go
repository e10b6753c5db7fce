package formats

import (
	"embed"
	"io/fs"
	"path"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/muster-sched/muster/proto/musterv1"
)

//go:embed all:testdata/releases
var fixtures embed.FS

// A release is the folder of fixtures that one commit wrote.
type release struct {
	fs.FS
	commit string
	// fields has the full name of each field that its messages had.
	fields map[protoreflect.FullName]bool
}

func releases(t *testing.T) []release {
	t.Helper()
	folders, err := fs.Glob(fixtures, "testdata/releases/*")
	require.NoError(t, err)
	var all []release
	for _, folder := range folders {
		files, err := fs.Sub(fixtures, folder)
		require.NoError(t, err)
		names, err := fs.ReadFile(files, "fields.txt")
		require.NoError(t, err)
		r := release{FS: files, commit: path.Base(folder), fields: map[protoreflect.FullName]bool{}}
		for name := range strings.FieldsSeq(string(names)) {
			r.fields[protoreflect.FullName(name)] = true
		}
		all = append(all, r)
	}
	return all
}

// known returns a copy of a message without the fields that were added after the release.
func (r release) known(message proto.Message) proto.Message {
	message = proto.Clone(message)
	// The walk reads a message's fields only after this function has seen the message, and nothing here fails.
	_ = protorange.Range(message.ProtoReflect(), func(values protopath.Values) error {
		part, isMessage := values.Index(-1).Value.Interface().(protoreflect.Message)
		if !isMessage {
			return nil
		}
		for field := range part.Range {
			if !r.fields[field.FullName()] {
				part.Clear(field)
			}
		}
		return nil
	})
	return message
}

// difference shows how today's message differs from the release's, or returns nothing. Either may be nil.
func difference(released, today proto.Message) string {
	if proto.Equal(released, today) {
		return ""
	}
	return "(- the release, + today)\n" + cmp.Diff(released, today, protocmp.Transform())
}

func TestOnlyFieldsAddedAfterAReleaseAreLeftOut(t *testing.T) {
	r := releases(t)[0]
	delete(r.fields, "muster.v1.PodSet.class")
	today := &musterv1.Job{Name: "train", Labels: map[string]string{"a": "b"}, PodSets: []*musterv1.PodSet{{Name: "main", Class: "devil"}}}
	released := &musterv1.Job{Name: "train", Labels: map[string]string{"a": "b"}, PodSets: []*musterv1.PodSet{{Name: "main"}}}
	require.Empty(t, difference(released, r.known(today)))

	today.PodSets[0].Image = "trainer"
	require.Contains(t, difference(released, r.known(today)), "trainer")
}
