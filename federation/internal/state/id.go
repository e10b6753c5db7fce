package state

import (
	"strconv"
	"strings"
)

// FormatID returns the id that users see. It starts with a little of the federation's id, so that it is unlikely to be
// a name, or to find a job in another federation. A task's is that of its array, a colon, and its index.
func (v *View) FormatID(id JobID) string {
	if record := v.record(id); record.IsTask() {
		return v.FormatID(record.Array.ID) + ":" + strconv.Itoa(int(id-record.Array.TaskID(0)))
	}
	return v.idPrefix() + strconv.FormatUint(uint64(id), 10)
}

// ParseID is the inverse of FormatID, but for tasks. It returns 0 for any other text.
func (v *View) ParseID(text string) JobID {
	number, ok := strings.CutPrefix(text, v.idPrefix())
	id, err := strconv.ParseUint(number, 10, 64)
	if !ok || err != nil || v.record(JobID(id)).IsTask() {
		return 0
	}
	return JobID(id)
}

func (v *View) idPrefix() string {
	return strings.ToValidUTF8(v.Federation[:min(6, len(v.Federation))], "") + "-"
}
