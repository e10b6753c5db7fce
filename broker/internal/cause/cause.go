// Package cause makes every error with which a broker itself answers a call. Each has a stable code and arguments for programs,
// and words for people, which follow from those. Refusals that come from the federation's rules bring their own.
package cause

import (
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-sched/muster/proto/musterv1"
)

// Args are the values that an error's words name.
type Args map[string]any

// A Template is one row of the table of errors.
type Template struct {
	code string
	// words has {name} where an argument goes, and {name:q} where it goes in quotes.
	words string

	// status is OK for a Refusal, which has a kind and may name a field.
	status codes.Code
	kind   musterv1.Refusal_Kind
	field  string
}

// table lists the templates, for the test that holds docs/causes.md to them.
var table []Template

// refusal declares a final answer: a request that gets one has had no effect, however often it was sent.
func refusal(code string, kind musterv1.Refusal_Kind, field, words string) Template {
	t := Template{code: code, words: words, kind: kind, field: field}
	table = append(table, t)
	return t
}

// failure declares an error that says nothing of an earlier try of the request. It must not travel as a Refusal, which clients
// take for the leader's last word.
func failure(code string, status codes.Code, words string) Template {
	t := Template{code: code, words: words, status: status}
	table = append(table, t)
	return t
}

// Err returns the error: a Refusal, or else a gRPC status with a Cause among its details.
func (t Template) Err(args Args) error {
	cause := &musterv1.Cause{Code: t.code, Args: map[string]string{}}
	var replacements []string
	for name, value := range args {
		plain, quoted := format(value)
		cause.Args[name] = plain
		replacements = append(replacements, "{"+name+"}", plain, "{"+name+":q}", quoted)
	}
	message := strings.NewReplacer(replacements...).Replace(t.words)

	if t.status == codes.OK {
		return &musterv1.Refusal{Kind: t.kind, Field: t.field, Message: message, Cause: cause}
	}
	bare := status.New(t.status, message)
	detailed, err := bare.WithDetails(cause)
	if err != nil {
		return bare.Err()
	}
	return detailed.Err()
}

// format writes an argument as programs get it, and in quotes. Protobuf carries only valid UTF-8.
func format(value any) (plain, quoted string) {
	if list, isList := value.([]string); isList {
		return strings.Join(list, ","), fmt.Sprintf("%q", list)
	}
	plain = strings.ToValidUTF8(fmt.Sprint(value), "\uFFFD")
	return plain, fmt.Sprintf("%q", plain)
}
