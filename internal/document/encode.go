package document

import (
	"encoding/json"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// JSON returns a listed item as a document that Read takes: its kind, the fields that are set, and its status. The
// status has even its zero values, such as rank 0, so that scripts need not guess at them.
func JSON(item proto.Message) (json.RawMessage, error) {
	m := proto.Clone(item).ProtoReflect()
	field := m.Descriptor().Fields().ByName("status")
	if field == nil { // it is no document
		return protojson.Marshal(item)
	}
	status, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(m.Get(field).Message().Interface())
	if err != nil {
		return nil, err
	}
	m.Clear(field)
	spec, err := protojson.Marshal(m.Interface())
	if err != nil {
		return nil, err
	}
	fields := spec[1 : len(spec)-1] // never empty, since an item has a name
	return fmt.Appendf(nil, `{"kind":%q,%s,"status":%s}`, m.Descriptor().Name(), fields, status), nil
}
