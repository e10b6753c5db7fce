package podspec

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster-sched/muster/proto/musterv1"
)

// Allowed lists, with spaces between them, the only fields that some types may have.
type Allowed map[reflect.Type]string

// Conform checks decoded JSON against a Kubernetes type, and returns it with each single value as its field's type has it
// and without nulls. So `value: 3` is text, and `defaultMode: 0400` a number.
func Conform[T any](object map[string]any, at string, allowed Allowed) (map[string]any, *musterv1.Refusal) {
	c := conformer{allowed: allowed}
	return c.object(at, object, reflect.TypeFor[T]()), c.Fault
}

// Faults keeps the first, so that rules read as a list.
type Faults struct{ Fault *musterv1.Refusal }

// Fail refuses a field.
func (f *Faults) Fail(field, format string, args ...any) {
	if f.Fault == nil {
		f.Fault = &musterv1.Refusal{Field: strings.TrimPrefix(field, "."), Message: fmt.Sprintf(format, args...)}
	}
}

type conformer struct {
	Faults
	allowed Allowed
}

func (c *conformer) value(at string, value any, t reflect.Type) any {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	object, isObject := value.(map[string]any)
	list, isList := value.([]any)
	switch kind := t.Kind(); {
	case kind == reflect.Slice && !isList:
		c.Fail(at, "must be a list; start each item with a dash")
	case kind == reflect.Slice:
		for i := range list {
			list[i] = c.value(fmt.Sprintf("%s[%d]", at, i), list[i], t.Elem())
		}
	case kind == reflect.Map || kind == reflect.Struct && t != quantityType && t != portType:
		if !isObject {
			c.Fail(at, "must be a mapping; write `name: value` pairs")
		}
		return c.object(at, object, t)
	case isObject || isList || value == nil:
		c.Fail(at, "must be a single value")
	default:
		return c.single(at, value, t)
	}
	return list
}

func (c *conformer) object(at string, object map[string]any, t reflect.Type) map[string]any {
	fields, conformed := c.fields(t), map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		switch value := object[key]; {
		case value == nil:
		case t.Kind() == reflect.Map:
			conformed[key] = c.value(at+"."+key, value, t.Elem())
		case fields[key] == nil:
			c.Fail(at+"."+key, "is not a field that Muster takes here; use only %s", strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		default:
			conformed[key] = c.value(at+"."+key, value, fields[key])
		}
	}
	for _, rule := range rules[t] {
		rule(&c.Faults, at, conformed)
	}
	return conformed
}

// fields returns the types of those that are allowed, by their names in JSON.
func (c *conformer) fields(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for i := 0; t.Kind() == reflect.Struct && i < t.NumField(); i++ {
		switch name, _, _ := strings.Cut(t.Field(i).Tag.Get("json"), ","); {
		case t.Field(i).Anonymous && name == "":
			maps.Copy(fields, c.fields(t.Field(i).Type))
		case c.allowed[t] == "" || slices.Contains(strings.Fields(c.allowed[t]), name):
			fields[name] = t.Field(i).Type
		}
	}
	return fields
}

var (
	quantityType, portType = reflect.TypeFor[resource.Quantity](), reflect.TypeFor[intstr.IntOrString]()
	// Kubernetes' parser takes time that grows with the exponent, and reads a bare suffix such as "Gi" as zero.
	plausible = regexp.MustCompile(`^[+-]?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][+-]?\d{1,2}|[A-Za-z]{0,2})$`)
)

// ParseQuantity reads one that is not negative.
func ParseQuantity(text string) (q resource.Quantity, err error) {
	if err = resource.ErrFormatWrong; plausible.MatchString(text) {
		q, err = resource.ParseQuantity(text)
	}
	switch {
	case err != nil:
		return q, fmt.Errorf("%q is not a quantity; write one like 4, 0.5, 500m or 16Gi", text)
	case q.Sign() < 0:
		return q, fmt.Errorf("%s is negative; write 0 or more", text)
	}
	return q, nil
}

// Truths are the words for a truth value, in lower case.
var Truths = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func (c *conformer) single(at string, value any, t reflect.Type) any {
	text := fmt.Sprint(value)
	if number, ok := value.(float64); ok {
		text = strconv.FormatFloat(number, 'f', -1, 64)
	}
	switch kind := t.Kind(); {
	case t == quantityType:
		if _, err := ParseQuantity(text); err != nil {
			c.Fail(at, "%v", err)
		}
	case t == portType:
		if n, err := strconv.ParseInt(text, 10, 32); err == nil {
			return float64(n)
		}
	case kind == reflect.Bool:
		truth, ok := Truths[strings.ToLower(text)]
		if !ok {
			c.Fail(at, "%.64q is not a truth value; write true or false", text)
		}
		return truth
	case kind == reflect.Int32 || kind == reflect.Int64:
		n, err := strconv.ParseInt(text, 0, min(t.Bits(), 53)) // what a number in JSON holds exactly
		if err != nil || n < 0 {
			c.Fail(at, "%.64q is not a whole number in range; write one like 8", text)
		}
		return float64(n)
	}
	return text
}
