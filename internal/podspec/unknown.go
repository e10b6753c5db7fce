package podspec

import (
	"strings"

	"github.com/muster-sched/muster/internal/suggest"
	"github.com/muster-sched/muster/proto/musterv1"
)

// knownFields is the argument of a refusal's cause that lists the fields which may stand in place of an unknown one.
const knownFields = "knownFields"

// failUnknown refuses a field that is none of the known ones. Its message suggests none, since level 1 may store that.
func (c *checker) failUnknown(field string, known []string) {
	c.Add(&musterv1.Refusal{
		Field:   strings.TrimPrefix(field, "."),
		Message: describeUnknown("", known),
		Cause:   &musterv1.Cause{Args: map[string]string{knownFields: strings.Join(known, ",")}},
	})
}

func describeUnknown(hint string, known []string) string {
	return "is not a field that Muster takes here" + hint + "; use only " + strings.Join(known, ", ")
}

// Hinted returns a refusal's message. If that is for an unknown field, it suggests the one that the written key was meant to be.
func Hinted(refusal *musterv1.Refusal, written string) string {
	list, isUnknown := refusal.GetCause().GetArgs()[knownFields]
	if !isUnknown {
		return refusal.GetMessage()
	}
	known := strings.Split(list, ",")
	return describeUnknown(suggest.Hint(written, known), known)
}

// Meant returns the field that an unknown one was probably meant to be. It returns nothing for any other fault.
func Meant(refusal *musterv1.Refusal) string {
	list, isUnknown := refusal.GetCause().GetArgs()[knownFields]
	field := refusal.GetField()
	key := strings.LastIndex(field, ".") + 1
	if nearest := suggest.Nearest(field[key:], strings.Split(list, ",")); isUnknown && nearest != "" {
		return field[:key] + nearest
	}
	return ""
}
