package podspec

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster-sched/muster/proto/musterv1"
)

// Allowed lists, with spaces between them, the only fields that some types may have. Any other type may have all its fields.
type Allowed map[reflect.Type]string

func (a Allowed) allows(t reflect.Type, field string) bool {
	return a[t] == "" || slices.Contains(strings.Fields(a[t]), field)
}

// With returns the fields that either allows, for the types that either names.
func (a Allowed) With(more Allowed) Allowed {
	all := maps.Clone(a)
	for t, fields := range more {
		all[t] += " " + fields
	}
	return all
}

// fieldsOf returns the types of a struct's allowed fields, by their names in JSON. Any other type has none.
func (a Allowed) fieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	if t.Kind() != reflect.Struct {
		return fields
	}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		isInline := field.Anonymous && name == ""
		if isInline {
			maps.Copy(fields, a.fieldsOf(field.Type))
		} else if a.allows(t, name) {
			fields[name] = field.Type
		}
	}
	return fields
}

// Conform checks decoded JSON against a Kubernetes type. It returns the object without nulls, and with each scalar
// converted to its field's type. So `value: 3` becomes text, and `defaultMode: 0400` a number. The path is the object's,
// and begins the fields of a refusal. Beside a refusal, the object has the values that are not at fault.
func Conform[T any](object map[string]any, path string, allowed Allowed) (map[string]any, *musterv1.Refusal) {
	c := conformer{allowed: allowed}
	conformed := c.conformObject(path, object, reflect.TypeFor[T]())
	return conformed, c.Refusal()
}

// A conformer walks a value beside its type. Each method returns the conformed value, or nil for one that does not conform.
type conformer struct {
	checker
	allowed Allowed
}

// These two are structs in Go, and scalars in JSON.
var (
	quantityType    = reflect.TypeFor[resource.Quantity]()
	intOrStringType = reflect.TypeFor[intstr.IntOrString]()
)

// isObjectType reports whether JSON writes a type's values as objects.
func isObjectType(t reflect.Type) bool {
	if t == quantityType || t == intOrStringType {
		return false
	}
	return t.Kind() == reflect.Map || t.Kind() == reflect.Struct
}

func (c *conformer) conformValue(path string, value any, t reflect.Type) any {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	object, isObject := value.(map[string]any)
	list, isList := value.([]any)
	switch {
	case t.Kind() == reflect.Slice:
		if isList {
			return c.conformList(path, list, t.Elem())
		}
		c.Fail(path, "must be a list; start each item with a dash")
	case isObjectType(t):
		if isObject {
			return c.conformObject(path, object, t)
		}
		c.Fail(path, "must be a mapping; write `name: value` pairs")
	case isObject || isList || value == nil:
		c.Fail(path, "must be a single value")
	default:
		return c.conformScalar(path, value, t)
	}
	return nil
}

// conformList changes the list in place.
func (c *conformer) conformList(path string, list []any, itemType reflect.Type) []any {
	for i, item := range list {
		list[i] = c.conformValue(fmt.Sprintf("%s[%d]", path, i), item, itemType)
	}
	return list
}

// conformObject is for a map or a struct. It also applies the rules for that type.
func (c *conformer) conformObject(path string, object map[string]any, t reflect.Type) map[string]any {
	fields := c.allowed.fieldsOf(t)
	conformed := map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		value := object[key]
		if value == nil {
			continue
		}
		valueType := fields[key]
		if t.Kind() == reflect.Map {
			valueType = t.Elem()
		}
		if valueType == nil {
			c.failUnknown(path+"."+key, slices.Sorted(maps.Keys(fields)))
			continue
		}
		if value := c.conformValue(path+"."+key, value, valueType); value != nil {
			conformed[key] = value
		}
	}
	for _, rule := range rules[t] {
		rule(&c.checker, path, conformed)
	}
	return conformed
}

// Truths are the words for a truth value, in lower case.
var Truths = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

// A number in JSON holds an integer of this many bits exactly.
const jsonIntegerBits = 53

// conformScalar returns a number, a truth value or a text, whichever the type takes.
func (c *conformer) conformScalar(path string, value any, t reflect.Type) any {
	text := fmt.Sprint(value)
	if number, ok := value.(float64); ok {
		text = strconv.FormatFloat(number, 'f', -1, 64) // Sprint would write a large number with an exponent.
	}
	switch {
	case t == quantityType:
		if _, err := ParseQuantity(text); err != nil {
			c.Fail(path, "%v", err)
			return nil
		}
		return text
	case t == intOrStringType:
		if n, err := strconv.ParseInt(text, 10, 32); err == nil {
			return float64(n)
		}
		return text
	case t.Kind() == reflect.Bool:
		truth, ok := Truths[strings.ToLower(text)]
		if !ok {
			c.Fail(path, "%.64q is not a truth value; write true or false", text)
			return nil
		}
		return truth
	case t.Kind() == reflect.Int32 || t.Kind() == reflect.Int64:
		n, err := strconv.ParseInt(text, 0, min(t.Bits(), jsonIntegerBits)) // With base 0, 0400 is octal.
		if err != nil || n < 0 {
			c.Fail(path, "%.64q is not a whole number in range; write one like 8", text)
			return nil
		}
		return float64(n)
	default:
		return text
	}
}
