package spec

import (
	"fmt"
	"strconv"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/muster-sched/muster/proto/musterv1"
)

// array checks one that may be nil.
func (c *checker) array(array *musterv1.Array) {
	switch {
	case array == nil:
		return
	case array.Count != nil && len(array.Matrix) > 0:
		c.fail("array", "has both a count and a matrix; remove count, or make it one more variable of the matrix")
	case array.Count != nil:
		c.between("array.count", array.GetCount(), 1, musterv1.MaxTasks)
	case len(array.Matrix) == 0:
		c.fail("array", "has no tasks; give it a count, or a matrix like {LR: [0.1, 0.01]}")
	default:
		c.matrix(array.Matrix)
	}
	if array.Parallel != nil {
		c.between("array.parallel", array.GetParallel(), 1, musterv1.MaxTasks)
	}
	if array.FailAfter != nil {
		c.between("array.failAfter", array.GetFailAfter(), 1, musterv1.MaxTasks)
	}
}

// matrix writes each value as text.
func (c *checker) matrix(matrix map[string]*structpb.ListValue) {
	tasks := 1
	for _, name := range sortedKeys(matrix) {
		field, values := "array.matrix."+name, matrix[name].GetValues()
		if len(values) == 0 {
			c.fail(field, "has no values, so there would be no tasks; give it some, or remove it")
		}
		c.variable(field, name, "")
		for i, value := range values {
			text, isSingle := textOf(value)
			if !isSingle {
				c.fail(fmt.Sprintf("%s[%d]", field, i), "must be a single value; write text or a number")
			}
			c.variable(field, name, text)
			values[i] = structpb.NewStringValue(text)
		}
		tasks = min(tasks*len(values), musterv1.MaxTasks+1)
	}
	if tasks > musterv1.MaxTasks {
		c.fail("array.matrix", "has more combinations than the limit of %d tasks; give it fewer values, or split it", musterv1.MaxTasks)
	}
}

func textOf(value *structpb.Value) (text string, isSingle bool) {
	switch kind := value.GetKind().(type) {
	case *structpb.Value_StringValue:
		return kind.StringValue, true
	case *structpb.Value_NumberValue:
		return strconv.FormatFloat(kind.NumberValue, 'f', -1, 64), true
	case *structpb.Value_BoolValue:
		return strconv.FormatBool(kind.BoolValue), true
	}
	return "", false
}
