package gateway

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// strictQuery refuses an unknown parameter. The library would ignore it, so that a misspelt filter selected everything.
type strictQuery struct{ runtime.DefaultQueryParser }

// The library has one parser for all muxes, so it is set once.
var _ = runtime.NewServeMux(runtime.SetQueryParameterParser(new(strictQuery)))

func (q *strictQuery) Parse(request proto.Message, values url.Values, inPath *utilities.DoubleArray) error {
	for key := range values {
		if !hasField(request.ProtoReflect().Descriptor(), key) {
			return fmt.Errorf("%.64q is not a parameter of this call; /v1/openapi.json lists them", key)
		}
	}
	return q.DefaultQueryParser.Parse(request, values, inPath)
}

// hasField reports whether a key such as "selector.labels[team]" leads to a field of a message.
func hasField(message protoreflect.MessageDescriptor, key string) bool {
	path, _, _ := strings.Cut(key, "[")
	for name := range strings.SplitSeq(path, ".") {
		if message == nil {
			return false
		}
		field := cmp.Or(message.Fields().ByJSONName(name), message.Fields().ByName(protoreflect.Name(name)))
		if field == nil {
			return false
		}
		message = field.Message()
	}
	return true
}
