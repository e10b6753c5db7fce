package document

import "google.golang.org/protobuf/reflect/protoreflect"

// written returns the fields of a message that people write.
func written(m protoreflect.MessageDescriptor) (fields []protoreflect.FieldDescriptor) {
	for i := range m.Fields().Len() {
		if field := m.Fields().Get(i); field.Name() != "status" {
			fields = append(fields, field)
		}
	}
	return fields
}

// isUntyped reports whether a field holds a part of a Kubernetes object.
func isUntyped(field protoreflect.FieldDescriptor) bool {
	return field.Kind() == protoreflect.MessageKind && field.Message().FullName() == "google.protobuf.Struct"
}

// isRow reports whether a field holds a variable's values in a matrix.
func isRow(field protoreflect.FieldDescriptor) bool {
	return field.Kind() == protoreflect.MessageKind && field.Message().FullName() == "google.protobuf.ListValue"
}
